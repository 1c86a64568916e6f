// Adds one to each value. Needs an NVIDIA GPU and nvcc.
//
// kfleet trace 'add_one.add_one[N // 256, 256](X, Y, N)' --with configs/examples/add_one.cu \
//     --against 'X + 1' --shape X=N --shape Y=N --axis N=1048576 --dtype float32

extern "C" __global__ void add_one(const float *x, float *y, size_t count)
{
    size_t at = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count)
        y[at] = x[at] + 1;
}

// A program to profile: one kernel waits for memory, and the other computes.
__global__ void strided_copy(const float *from, float *to, int count)
{
    long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
    to[i] = from[i * 33 % count];
}

__global__ void iterate(float *values)
{
    float x = values[blockIdx.x * blockDim.x + threadIdx.x];
    for (int i = 0; i < 256; i++)
        x = x * x + 0.25f;
    values[blockIdx.x * blockDim.x + threadIdx.x] = x;
}

int main()
{
    const int count = 1 << 24;
    float *from, *to;
    cudaMalloc(&from, count * sizeof *from);
    cudaMalloc(&to, count * sizeof *to);
    strided_copy<<<count / 256, 256>>>(from, to, count);
    iterate<<<count / 128, 128>>>(to);
    return cudaDeviceSynchronize() != cudaSuccess;
}

// Runs CUDA kernels on the CPU, one block at a time, with a coroutine for each of its threads.
// A launch must be rewritten as emulate(GRID, THREADS, [&] { KERNEL(ARGUMENTS); }).
#pragma once

#include <math.h>
#include <stdlib.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __host__
#define __shared__ static
#define __launch_bounds__(threads)

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
        : x(width), y(height), z(depth)
    {
    }
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

typedef void *cudaStream_t;
enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };

inline cudaError_t cudaGetLastError()
{
    return cudaSuccess;
}

inline cudaError_t cudaDeviceSynchronize()
{
    return cudaSuccess;
}

inline cudaError_t cudaMallocManaged(void **memory, size_t size)
{
    *memory = malloc(size);
    return cudaSuccess;
}

inline int min(int a, int b)
{
    return a < b ? a : b;
}

namespace emulator
{
enum { MOST_THREADS = 256, WARP = 32 };
inline ucontext_t scheduler, threads[MOST_THREADS];
inline bool ended[MOST_THREADS];

struct Barrier {
    unsigned waiting, passes;

    void wait(unsigned count)
    {
        unsigned before = passes;
        if (++waiting == count)
            waiting = 0, passes++;
        while (passes == before)
            swapcontext(&threads[threadIdx.x], &scheduler);
    }
};
inline Barrier block, warps[MOST_THREADS / WARP];

inline void run_block(void (*body)())
{
    static char stacks[MOST_THREADS][1 << 16];
    for (unsigned i = 0; i < blockDim.x; i++) {
        getcontext(&threads[i]);
        threads[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
        threads[i].uc_link = &scheduler;
        makecontext(&threads[i], body, 0);
        ended[i] = false;
    }
    for (bool any = true; any;) {
        any = false;
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
            if (!ended[threadIdx.x])
                any = true, swapcontext(&scheduler, &threads[threadIdx.x]);
    }
}
} // namespace emulator

template <typename Call> void emulate(dim3 grid, dim3 block, Call call)
{
    static Call *current;
    current = &call, gridDim = grid, blockDim = block;
    for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++)
                emulator::run_block([] { (*current)(), emulator::ended[threadIdx.x] = true; });
}

inline void __syncthreads()
{
    emulator::block.wait(blockDim.x);
}

// Two sets of slots take turns, so a lane that runs ahead overwrites nothing that is unread.
inline float __shfl_sync(unsigned, float value, int lane)
{
    using namespace emulator;
    static float slots[2][MOST_THREADS];
    Barrier &warp = warps[threadIdx.x / WARP];
    float *slot = slots[warp.passes % 2];
    slot[threadIdx.x] = value;
    warp.wait(WARP);
    return slot[threadIdx.x / WARP * WARP + lane];
}

inline float __shfl_xor_sync(unsigned mask, float value, int distance)
{
    return __shfl_sync(mask, value, threadIdx.x % emulator::WARP ^ distance);
}

// The narrow types only have to compile.
enum __half {};
enum __nv_bfloat16 {};
#define __half2float float
#define __bfloat162float float
#define __float2half(value) __half(int(value))
#define __float2bfloat16(value) __nv_bfloat16(int(value))

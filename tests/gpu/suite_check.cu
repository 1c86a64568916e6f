// Checks the kernels of `kfleet compile --suite` against plain loops. compiling.py runs it.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "simple.cu"
namespace medium {
#include "medium.cu"
}
#include "complex.cu"

static int compared, wrong;

static void require(cudaError_t status, const char *what)
{
    if (status == cudaSuccess)
        return;
    fprintf(stderr, "%s: CUDA error %d, after %d values\n", what, int(status), compared);
    exit(2);
}

static float *random_floats(size_t count)
{
    float *values;
    require(cudaMallocManaged((void **)&values, count * sizeof *values), "managed memory");
    for (size_t i = 0; i < count; i++)
        values[i] = float(drand48() * 2 - 1);
    return values;
}

static void await(cudaError_t launch)
{
    require(launch, "a launch");
    require(cudaDeviceSynchronize(), "a kernel");
}

static void compare(double got, double want)
{
    compared++;
    wrong += !(fabs(got - want) < 1e-4);
}

static void check_add(size_t count)
{
    float *a = random_floats(count), *b = random_floats(count), *c = random_floats(count);
    await(launch_vector_add(a, b, c, count, 0));
    for (size_t i = 0; i < count; i++)
        compare(c[i], a[i] + b[i]);
}

static void check_gemm(int m, int n, int k)
{
    float *a = random_floats(m * k), *b = random_floats(k * n);
    float *c = random_floats(m * n), *before = random_floats(m * n);
    for (int i = 0; i < m * n; i++)
        c[i] = before[i];
    await(medium::launch_gemm(m, n, k, 2.0f, a, b, 0.5f, c, 0));
    for (int i = 0; i < m * n; i++) {
        double sum = 0;
        for (int d = 0; d < k; d++)
            sum += a[i / n * k + d] * b[d * n + i % n];
        compare(c[i], 2 * sum + 0.5 * before[i]);
    }
}

static void check_attention(int heads, int key_heads, int queries, int keys, int size, bool causal,
                            int splits)
{
    int rows = heads * queries;
    float *q = random_floats(rows * size), *o = random_floats(rows * size);
    float *k = random_floats(key_heads * keys * size), *v = random_floats(key_heads * keys * size);
    await(launch_attention({q, k, v, o, nullptr, 1, heads, key_heads, queries, keys, size, 0.25f,
                            causal, Element::Float32, splits, random_floats(splits * rows * size),
                            random_floats(splits * rows)},
                           0));
    for (int row = 0; row < rows; row++) {
        int first = row / queries / (heads / key_heads) * keys;
        int seen = causal ? keys - (queries - 1 - row % queries) : keys;
        double total = 0, sums[128] = {};
        for (int key = first; key < first + seen; key++) {
            double score = 0;
            for (int d = 0; d < size; d++)
                score += 0.25 * q[row * size + d] * k[key * size + d];
            total += exp(score);
            for (int d = 0; d < size; d++)
                sums[d] += exp(score) * v[key * size + d];
        }
        for (int d = 0; d < size; d++)
            compare(o[row * size + d], seen > 0 ? sums[d] / total : 0);
    }
}

int main()
{
    check_add(1000);
    check_gemm(70, 67, 37);
    check_attention(4, 2, 3, 35, 64, false, 1);
    check_attention(1, 1, 19, 70, 128, true, 4);
    check_attention(1, 1, 7, 5, 64, true, 2);
    printf("%d of %d values are wrong\n", wrong, compared);
    return wrong != 0;
}

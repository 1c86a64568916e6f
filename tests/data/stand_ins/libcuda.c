/* Stands in for the driver, and keeps the last launch. The real header checks each signature. */
#include <cuda.h>
#include <string.h>

unsigned sizes[7];
CUstream stream;
void **arguments;
static int shared_limit = 48 << 10;

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    *module = (CUmodule)sizes;
    return memcmp(image, "\177ELF", 4) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    *function = (CUfunction)&stream;
    return module == (CUmodule)sizes && *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    if (function != (CUfunction)&stream || value > 227 << 10 ||
        attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return CUDA_ERROR_INVALID_VALUE;
    shared_limit = value;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream on, void **parameters,
                        void **extra)
{
    if (function != (CUfunction)&stream || extra || bx * by * bz > 1024 ||
        shared > (unsigned)shared_limit)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(sizes, (unsigned[]){gx, gy, gz, bx, by, bz, shared}, sizeof sizes);
    stream = on;
    arguments = parameters;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = error == CUDA_ERROR_INVALID_VALUE ? "invalid argument" : "another error";
    return CUDA_SUCCESS;
}

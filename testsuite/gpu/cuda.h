/* The calls of NVIDIA's driver that tests make, under the names that libcuda.so.1 exports. Each returns 0 on
 * success. Device addresses are declared as pointers, which are passed as the driver's integers are. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cuda_context* CUcontext;
typedef struct cuda_stream* CUstream;

enum {
    CU_MEM_ATTACH_GLOBAL = 1,
    CU_MEMHOSTALLOC_PORTABLE = 1,
    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_WAIT_VALUE_EQ = 1,
    CUDA_ERROR_NOT_READY = 600,
};

int cuInit(unsigned flags);
int cuDeviceGetCount(int* count);
int cuDeviceGet(int* device, int ordinal);
int cuDeviceGetName(char* name, int length, int device);
int cuDevicePrimaryCtxRetain(CUcontext* context, int device);
int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* is_active);
int cuDevicePrimaryCtxReset_v2(int device);
int cuCtxGetCurrent(CUcontext* context);
int cuCtxSetCurrent(CUcontext context);
int cuCtxPushCurrent_v2(CUcontext context);
int cuCtxPopCurrent_v2(CUcontext* context);
int cuCtxSynchronize(void);

int cuMemAlloc_v2(void** address, size_t size);
int cuMemAllocAsync(void** address, size_t size, CUstream stream);
int cuMemAllocManaged(void** address, size_t size, unsigned flags);
int cuMemHostAlloc(void** address, size_t size, unsigned flags);
int cuMemFree_v2(void* address);
int cuMemFreeHost(void* address);
int cuMemGetInfo_v2(size_t* free_bytes, size_t* total_bytes);
int cuMemcpy(void* to, const void* from, size_t size);
int cuMemcpyAsync(void* to, const void* from, size_t size, CUstream stream);

int cuStreamCreate(CUstream* stream, unsigned flags);
int cuStreamQuery(CUstream stream);
int cuStreamSynchronize(CUstream stream);
int cuStreamWaitValue32_v2(CUstream stream, void* address, unsigned value, unsigned flags);

/* Only the stand-in has these. The first gives an alias that the CPU may touch, or null unless the address is
 * in device memory. The second gives one of this process's counts: "copies", "launches", "opens", "closes",
 * or the bytes moved "to_host", "to_device" or "within_devices". */
__attribute__((weak)) void* stand_in_backing(const void* address);
__attribute__((weak)) long stand_in_count(const char* name);

#ifdef __cplusplus
}
#endif

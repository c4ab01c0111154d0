/* Buffers in each kind of memory, for cases that use a GPU. Each has a twin in host memory, which a case
 * fills and checks. Ranks take turns among the node's devices. */
#pragma once

#include "../../mpi/messages.h"
#include "../cuda.h"

#define CUDA(call) EXPECT_EQUAL(call, 0)

/* POOLED is device memory that other processes cannot map. */
enum memory { HOST, PINNED, DEVICE, POOLED, MANAGED, MEMORIES };

struct buffer {
    enum memory memory;
    size_t size;
    void* data;
    void* twin;
};

static inline int device_count(void)
{
    int count = 0;
    CUDA(cuInit(0));
    CUDA(cuDeviceGetCount(&count));
    return count;
}

static inline void use_device(int number)
{
    int device;
    CUcontext context;
    CUDA(cuDeviceGet(&device, number % device_count()));
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CUDA(cuCtxSetCurrent(context));
}

static inline void upload(struct buffer buffer)
{
    CUDA(cuMemcpy(buffer.data, buffer.twin, buffer.size));
    CUDA(cuStreamSynchronize(NULL));
}

static inline void* download(struct buffer buffer)
{
    CUDA(cuMemcpy(buffer.twin, buffer.data, buffer.size));
    CUDA(cuStreamSynchronize(NULL));
    return buffer.twin;
}

/* It takes over `twin`, which is from malloc, and starts with its bytes. */
static inline struct buffer buffer_in(enum memory memory, void* twin, size_t bytes)
{
    struct buffer buffer = {memory, bytes, NULL, twin};
    CUcontext context = NULL;
    if (cuCtxGetCurrent(&context) != 0 || context == NULL) {
        use_device(rank);
    }
    if (memory == HOST) {
        buffer.data = malloc(bytes);
    } else if (memory == PINNED) {
        CUDA(cuMemHostAlloc(&buffer.data, bytes, 0));
    } else if (memory == DEVICE) {
        CUDA(cuMemAlloc_v2(&buffer.data, bytes));
    } else if (memory == POOLED) {
        CUDA(cuMemAllocAsync(&buffer.data, bytes, NULL));
    } else {
        CUDA(cuMemAllocManaged(&buffer.data, bytes, CU_MEM_ATTACH_GLOBAL));
    }
    upload(buffer);
    return buffer;
}

static inline struct buffer filled_in(enum memory memory, int count, int stamp)
{
    return buffer_in(memory, filled(count, stamp), (count + 1) * sizeof(int));
}

static inline struct buffer blank_in(enum memory memory, int count)
{
    return buffer_in(memory, blank(count), (count + 1) * sizeof(int));
}

static inline void release(struct buffer buffer)
{
    if (buffer.memory == HOST) {
        free(buffer.data);
    } else {
        CUDA(buffer.memory == PINNED ? cuMemFreeHost(buffer.data) : cuMemFree_v2(buffer.data));
    }
    free(buffer.twin);
}

/* Sends `count` ints to the next rank, and checks those from the previous one. */
static inline void pass_around(struct buffer out, struct buffer in, int count, int stamp, MPI_Comm comm)
{
    MPI_Status status;
    MPI_Sendrecv(out.data, count, MPI_INT, NEXT, stamp, in.data, count, MPI_INT, PREVIOUS, stamp, comm,
                 &status);
    EXPECT_STATUS(status, PREVIOUS, stamp, count);
    EXPECT_MESSAGE(download(in), count, PREVIOUS, stamp);
}

static inline void pass_new_buffers(enum memory from, enum memory to, int count, int stamp, MPI_Comm comm)
{
    const struct buffer out = filled_in(from, count, stamp);
    const struct buffer in = blank_in(to, count);
    pass_around(out, in, count, stamp, comm);
    release(out);
    release(in);
}

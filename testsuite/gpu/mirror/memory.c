#include "memory.h"

#include "../cuda.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum kind { DEVICE, MANAGED, PINNED, MIXED, KINDS };

/* A block has 2^order bytes. Small ones share a slab, since a program may have 100,000 of them at once. */
enum { SMALLEST_ORDER = 6, LARGEST_SHARED_ORDER = 12, SLAB_ORDER = 18, ORDERS = 32 };

/* Of the blocks that are allocations of their own. Freeing some makes the driver reuse addresses. */
enum { MOST_KEPT = 8, RETURNS_PER_FREE = 16 };

struct pool {
    char** blocks;
    size_t count;
    size_t capacity;
};

static enum kind chosen_kind;
static unsigned random_state;
static CUcontext context;
static struct pool pools[ORDERS];

void fail(const char* format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("mirror: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    abort();
}

#define CHECK(call) check(#call, call)

static void check(const char* call, int result)
{
    if (result != 0) {
        fail("%s gave %d", call, result);
    }
}

/* The context is current only inside this file, so the library has to find it by itself. */
static void enter_context(void)
{
    CHECK(cuCtxPushCurrent_v2(context));
}

static void leave_context(void)
{
    CUcontext left;
    CHECK(cuCtxPopCurrent_v2(&left));
}

void open_memory(const char* kind, unsigned seed)
{
    static const char* const names[KINDS] = {"device", "managed", "pinned", "mixed"};
    while (strcmp(kind, names[chosen_kind]) != 0) {
        if (++chosen_kind == KINDS) {
            fail("the memory is '%s', not device, managed, pinned or mixed", kind);
        }
    }
    random_state = seed;

    int device;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
}

bool draw_mirrored(void)
{
    return chosen_kind != MIXED || rand_r(&random_state) > RAND_MAX / 2;
}

static char* allocate(int order)
{
    const size_t length = (size_t)1 << order;
    void* address = NULL;
    enter_context();
    if (chosen_kind == PINNED) {
        CHECK(cuMemHostAlloc(&address, length, 0));
    } else if (chosen_kind == MANAGED) {
        CHECK(cuMemAllocManaged(&address, length, CU_MEM_ATTACH_GLOBAL));
    } else {
        CHECK(cuMemAlloc_v2(&address, length));
    }
    leave_context();
    return address;
}

static void deallocate(char* block)
{
    enter_context();
    if (chosen_kind == PINNED) {
        CHECK(cuMemFreeHost(block));
    } else {
        CHECK(cuMemFree_v2(block));
    }
    leave_context();
}

static int order_of(size_t length)
{
    int order = SMALLEST_ORDER;
    while (((size_t)1 << order) < length) {
        order++;
    }
    return order;
}

static void keep(struct pool* pool, char* block)
{
    if (pool->count == pool->capacity) {
        pool->capacity = 2 * pool->capacity + MOST_KEPT;
        pool->blocks = realloc(pool->blocks, pool->capacity * sizeof *pool->blocks);
    }
    pool->blocks[pool->count++] = block;
}

char* take_block(size_t length)
{
    const int order = order_of(length);
    struct pool* pool = &pools[order];
    if (pool->count == 0) {
        const int whole_order = order <= LARGEST_SHARED_ORDER ? SLAB_ORDER : order;
        char* whole = allocate(whole_order);
        for (size_t index = 0; index < (size_t)1 << (whole_order - order); index++) {
            keep(pool, whole + (index << order));
        }
    }
    return pool->blocks[--pool->count];
}

void return_block(char* block, size_t length)
{
    static unsigned returns;
    const int order = order_of(length);
    struct pool* pool = &pools[order];
    if (order > LARGEST_SHARED_ORDER && (++returns % RETURNS_PER_FREE == 0 || pool->count == MOST_KEPT)) {
        deallocate(block);
    } else {
        keep(pool, block);
    }
}

/* A copy from pageable memory may return early. Waiting for the whole context instead of the default
 * stream would also finish any copy that the library forgot to wait for. */
void copy_bytes(void* to, const void* from, size_t length)
{
    enter_context();
    CHECK(cuMemcpy(to, from, length));
    CHECK(cuStreamSynchronize(NULL));
    leave_context();
}

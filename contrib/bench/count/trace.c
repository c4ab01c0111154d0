#define _GNU_SOURCE
#include "trace.h"

#include <infiniband/verbs.h>

#include <dlfcn.h>
#include <stdint.h>

#undef ibv_reg_mr

// The definition that this file's own hides.
#define NEXT(function) ((__typeof__(function)*)dlsym(RTLD_NEXT, #function))

struct trace trace;

static struct ibv_context_ops driver;

void trace_event(char event)
{
    if (trace.length < sizeof trace.events - 1) {
        trace.events[trace.length++] = event;
    }
}

// A copy may begin or end with a header, so the payload is the longest run of its byte.
static size_t payload_in(const unsigned char* bytes, size_t size)
{
    size_t first = 0;
    while (first < size && (bytes[first] != payload_byte || bytes[(first + size) / 2] != payload_byte)) {
        first++;
    }
    while (size > first && bytes[size - 1] != payload_byte) {
        size--;
    }
    return size - first;
}

void* memmove(void* to, const void* from, size_t size)
{
    static __typeof__(memmove)* next;
    next = next != NULL ? next : NEXT(memmove);
    trace.copied += payload_in(from, size);
    return next(to, from, size);
}

void* memcpy(void* to, const void* from, size_t size) __attribute__((alias("memmove")));

struct ibv_mr* ibv_reg_mr(struct ibv_pd* domain, void* memory, size_t size, int access)
{
    return ibv_reg_mr_iova2(domain, memory, size, (uintptr_t)memory, access);
}

struct ibv_mr* ibv_reg_mr_iova2(struct ibv_pd* domain, void* memory, size_t size, uint64_t address,
                                unsigned access)
{
    trace.registrations++;
    return NEXT(ibv_reg_mr_iova2)(domain, memory, size, address, access);
}

static int post_send(struct ibv_qp* pair, struct ibv_send_wr* first, struct ibv_send_wr** refused)
{
    const int result = driver.post_send(pair, first, refused);
    for (const struct ibv_send_wr* request = first; request != (result == 0 ? NULL : *refused);
         request = request->next) {
        if (request->opcode == IBV_WR_RDMA_READ) {
            trace_event('r');
            continue;
        }
        trace_event(request->opcode == IBV_WR_RDMA_WRITE ? 'w' : 's');
        for (int part = 0; part < request->num_sge; part++) {
            trace.sent += request->sg_list[part].length;
        }
    }
    return result;
}

static int poll_cq(struct ibv_cq* queue, int most, struct ibv_wc* completions)
{
    const int count = driver.poll_cq(queue, most, completions);
    for (int index = 0; index < count; index++) {
        if ((completions[index].opcode & IBV_WC_RECV) != 0) {
            trace_event('a');
        } else if (completions[index].opcode == IBV_WC_RDMA_READ) {
            trace_event('d');
        }
    }
    return count;
}

// Posting and polling are inline, and go through the context's table.
struct ibv_cq* ibv_create_cq(struct ibv_context* context, int size, void* owner,
                             struct ibv_comp_channel* channel, int vector)
{
    if (context->ops.poll_cq != poll_cq) {
        driver = context->ops;
        context->ops.poll_cq = poll_cq;
        context->ops.post_send = post_send;
    }
    return NEXT(ibv_create_cq)(context, size, owner, channel, vector);
}

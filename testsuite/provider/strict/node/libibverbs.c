// A stand-in for the part of libibverbs that Moor calls: the staged cards, with the personality's limits.
#include "../personality.h"

#include <infiniband/verbs.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct ibv_device** ibv_get_device_list(int* count)
{
    static struct ibv_device devices[MAX_CARDS];
    struct card cards[MAX_CARDS];
    const int found = personality()->family == CXI ? 0 : list_cards(cards);
    struct ibv_device** list = calloc(MAX_CARDS + 1, sizeof(void*));
    for (int index = 0; list != NULL && index < found; index++) {
        memcpy(devices[index].name, cards[index].device, sizeof devices[index].name);
        list[index] = &devices[index];
    }
    if (count != NULL) {
        *count = found;
    }
    return list;
}

void ibv_free_device_list(struct ibv_device** list)
{
    free(list);
}

struct ibv_context* ibv_open_device(struct ibv_device* device)
{
    struct ibv_context* context = calloc(1, sizeof *context);
    if (context != NULL) {
        context->device = device;
        context->async_fd = eventfd(0, EFD_CLOEXEC);
    }
    return context;
}

int ibv_close_device(struct ibv_context* context)
{
    close(context->async_fd);
    free(context);
    return 0;
}

int ibv_query_device(struct ibv_context* context, struct ibv_device_attr* attributes)
{
    (void)context;
    const struct card_limits* card = &personality()->card;
    *attributes = (struct ibv_device_attr){.vendor_id = card->vendor,
                                           .vendor_part_id = card->part,
                                           .max_qp = card->max_qp,
                                           .max_qp_wr = card->max_qp_wr,
                                           .max_cqe = card->max_cqe,
                                           .max_srq = card->max_srq,
                                           .max_srq_wr = card->max_srq_wr,
                                           .phys_port_cnt = 1};
    return 0;
}

int ibv_get_async_event(struct ibv_context* context, struct ibv_async_event* event)
{
    (void)context, (void)event;
    errno = EAGAIN;
    return -1;
}

void ibv_ack_async_event(struct ibv_async_event* event)
{
    (void)event;
}

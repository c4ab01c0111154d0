// The calls of fi_msg(3) and fi_tagged(3), each as a request.
#include "strict.h"

static ssize_t plain_receive(struct fid_ep* endpoint, void* buffer, size_t size, void* descriptor,
                             fi_addr_t peer, void* context)
{
    return post(endpoint, (struct request){.call = "fi_recv",
                                           .action = RECEIVE,
                                           ONE_BUFFER(buffer, size, descriptor),
                                           .peer = peer,
                                           .context = context});
}

static ssize_t plain_receive_parts(struct fid_ep* endpoint, const struct iovec* parts, void** descriptors,
                                   size_t count, fi_addr_t peer, void* context)
{
    return post(endpoint, (struct request){.call = "fi_recvv",
                                           .action = RECEIVE,
                                           .parts = parts,
                                           .descriptors = descriptors,
                                           .part_count = count,
                                           .peer = peer,
                                           .context = context});
}

static ssize_t plain_receive_message(struct fid_ep* endpoint, const struct fi_msg* message, uint64_t flags)
{
    return post(endpoint, (struct request){
                              .call = "fi_recvmsg", .action = RECEIVE, .flags = flags, FIELDS_OF(message)});
}

static ssize_t plain_send(struct fid_ep* endpoint, const void* buffer, size_t size, void* descriptor,
                          fi_addr_t peer, void* context)
{
    return post(endpoint, (struct request){.call = "fi_send",
                                           .action = SEND,
                                           ONE_BUFFER(buffer, size, descriptor),
                                           .peer = peer,
                                           .context = context});
}

static ssize_t plain_send_parts(struct fid_ep* endpoint, const struct iovec* parts, void** descriptors,
                                size_t count, fi_addr_t peer, void* context)
{
    return post(endpoint, (struct request){.call = "fi_sendv",
                                           .action = SEND,
                                           .parts = parts,
                                           .descriptors = descriptors,
                                           .part_count = count,
                                           .peer = peer,
                                           .context = context});
}

static ssize_t plain_send_message(struct fid_ep* endpoint, const struct fi_msg* message, uint64_t flags)
{
    return post(endpoint,
                (struct request){.call = "fi_sendmsg", .action = SEND, .flags = flags, FIELDS_OF(message)});
}

static ssize_t plain_inject(struct fid_ep* endpoint, const void* buffer, size_t size, fi_addr_t peer)
{
    return post(endpoint,
                (struct request){.call = "fi_inject", .action = SEND, INJECTED(buffer, size), .peer = peer});
}

static ssize_t plain_send_data(struct fid_ep* endpoint, const void* buffer, size_t size, void* descriptor,
                               uint64_t data, fi_addr_t peer, void* context)
{
    return post(endpoint, (struct request){.call = "fi_senddata",
                                           .action = SEND,
                                           .flags = FI_REMOTE_CQ_DATA,
                                           ONE_BUFFER(buffer, size, descriptor),
                                           .data = data,
                                           .peer = peer,
                                           .context = context});
}

static ssize_t plain_inject_data(struct fid_ep* endpoint, const void* buffer, size_t size, uint64_t data,
                                 fi_addr_t peer)
{
    return post(endpoint, (struct request){.call = "fi_injectdata",
                                           .action = SEND,
                                           .flags = FI_REMOTE_CQ_DATA,
                                           INJECTED(buffer, size),
                                           .data = data,
                                           .peer = peer});
}

struct fi_ops_msg message_calls = {
    sizeof message_calls, plain_receive,      plain_receive_parts, plain_receive_message, plain_send,
    plain_send_parts,     plain_send_message, plain_inject,        plain_send_data,       plain_inject_data};

static ssize_t tagged_receive(struct fid_ep* endpoint, void* buffer, size_t size, void* descriptor,
                              fi_addr_t peer, uint64_t tag, uint64_t ignore, void* context)
{
    return post(endpoint, (struct request){.call = "fi_trecv",
                                           .action = RECEIVE,
                                           .flags = FI_TAGGED,
                                           ONE_BUFFER(buffer, size, descriptor),
                                           .peer = peer,
                                           .tag = tag,
                                           .ignore = ignore,
                                           .context = context});
}

static ssize_t tagged_receive_parts(struct fid_ep* endpoint, const struct iovec* parts, void** descriptors,
                                    size_t count, fi_addr_t peer, uint64_t tag, uint64_t ignore,
                                    void* context)
{
    return post(endpoint, (struct request){.call = "fi_trecvv",
                                           .action = RECEIVE,
                                           .flags = FI_TAGGED,
                                           .parts = parts,
                                           .descriptors = descriptors,
                                           .part_count = count,
                                           .peer = peer,
                                           .tag = tag,
                                           .ignore = ignore,
                                           .context = context});
}

static ssize_t tagged_receive_message(struct fid_ep* endpoint, const struct fi_msg_tagged* message,
                                      uint64_t flags)
{
    REQUIRE((flags & (FI_PEEK | FI_CLAIM)) == 0, "FI_PEEK and FI_CLAIM are not modelled");
    return post(endpoint, (struct request){.call = "fi_trecvmsg",
                                           .action = RECEIVE,
                                           .flags = FI_TAGGED | flags,
                                           FIELDS_OF(message),
                                           .tag = message->tag,
                                           .ignore = message->ignore});
}

static ssize_t tagged_send(struct fid_ep* endpoint, const void* buffer, size_t size, void* descriptor,
                           fi_addr_t peer, uint64_t tag, void* context)
{
    return post(endpoint, (struct request){.call = "fi_tsend",
                                           .action = SEND,
                                           .flags = FI_TAGGED,
                                           ONE_BUFFER(buffer, size, descriptor),
                                           .peer = peer,
                                           .tag = tag,
                                           .context = context});
}

static ssize_t tagged_send_parts(struct fid_ep* endpoint, const struct iovec* parts, void** descriptors,
                                 size_t count, fi_addr_t peer, uint64_t tag, void* context)
{
    return post(endpoint, (struct request){.call = "fi_tsendv",
                                           .action = SEND,
                                           .flags = FI_TAGGED,
                                           .parts = parts,
                                           .descriptors = descriptors,
                                           .part_count = count,
                                           .peer = peer,
                                           .tag = tag,
                                           .context = context});
}

static ssize_t tagged_send_message(struct fid_ep* endpoint, const struct fi_msg_tagged* message,
                                   uint64_t flags)
{
    return post(endpoint, (struct request){.call = "fi_tsendmsg",
                                           .action = SEND,
                                           .flags = FI_TAGGED | flags,
                                           FIELDS_OF(message),
                                           .tag = message->tag});
}

static ssize_t tagged_inject(struct fid_ep* endpoint, const void* buffer, size_t size, fi_addr_t peer,
                             uint64_t tag)
{
    return post(endpoint, (struct request){.call = "fi_tinject",
                                           .action = SEND,
                                           .flags = FI_TAGGED,
                                           INJECTED(buffer, size),
                                           .peer = peer,
                                           .tag = tag});
}

static ssize_t tagged_send_data(struct fid_ep* endpoint, const void* buffer, size_t size, void* descriptor,
                                uint64_t data, fi_addr_t peer, uint64_t tag, void* context)
{
    return post(endpoint, (struct request){.call = "fi_tsenddata",
                                           .action = SEND,
                                           .flags = FI_TAGGED | FI_REMOTE_CQ_DATA,
                                           ONE_BUFFER(buffer, size, descriptor),
                                           .data = data,
                                           .peer = peer,
                                           .tag = tag,
                                           .context = context});
}

static ssize_t tagged_inject_data(struct fid_ep* endpoint, const void* buffer, size_t size, uint64_t data,
                                  fi_addr_t peer, uint64_t tag)
{
    return post(endpoint, (struct request){.call = "fi_tinjectdata",
                                           .action = SEND,
                                           .flags = FI_TAGGED | FI_REMOTE_CQ_DATA,
                                           INJECTED(buffer, size),
                                           .data = data,
                                           .peer = peer,
                                           .tag = tag});
}

struct fi_ops_tagged tagged_calls = {sizeof tagged_calls,    tagged_receive, tagged_receive_parts,
                                     tagged_receive_message, tagged_send,    tagged_send_parts,
                                     tagged_send_message,    tagged_inject,  tagged_send_data,
                                     tagged_inject_data};

// The calls of fi_rma(3), each as a request.
#include "strict.h"

#define AT_TARGET .peer = peer, .remote_address = address, .key = key

static ssize_t post_rma_message(struct fid_ep* endpoint, const char* call, enum action action,
                                const struct fi_msg_rma* message, uint64_t flags)
{
    REQUIRE(message->rma_iov_count == 1, "%s: rma_iov_limit is 1", call);
    size_t size = 0;
    for (size_t index = 0; index < message->iov_count; index++) {
        size += message->msg_iov[index].iov_len;
    }
    REQUIRE(size == message->rma_iov->len, "%s: the local and remote sizes differ", call);
    return post(endpoint, (struct request){.call = call,
                                           .action = action,
                                           .flags = flags,
                                           FIELDS_OF(message),
                                           .remote_address = message->rma_iov->addr,
                                           .key = message->rma_iov->key});
}

static ssize_t read_buffer(struct fid_ep* endpoint, void* buffer, size_t size, void* descriptor,
                           fi_addr_t peer, uint64_t address, uint64_t key, void* context)
{
    return post(endpoint, (struct request){.call = "fi_read",
                                           .action = READ,
                                           ONE_BUFFER(buffer, size, descriptor),
                                           AT_TARGET,
                                           .context = context});
}

static ssize_t read_parts(struct fid_ep* endpoint, const struct iovec* parts, void** descriptors,
                          size_t count, fi_addr_t peer, uint64_t address, uint64_t key, void* context)
{
    return post(endpoint, (struct request){.call = "fi_readv",
                                           .action = READ,
                                           .parts = parts,
                                           .descriptors = descriptors,
                                           .part_count = count,
                                           AT_TARGET,
                                           .context = context});
}

static ssize_t read_message(struct fid_ep* endpoint, const struct fi_msg_rma* message, uint64_t flags)
{
    return post_rma_message(endpoint, "fi_readmsg", READ, message, flags);
}

static ssize_t write_buffer(struct fid_ep* endpoint, const void* buffer, size_t size, void* descriptor,
                            fi_addr_t peer, uint64_t address, uint64_t key, void* context)
{
    return post(endpoint, (struct request){.call = "fi_write",
                                           .action = WRITE,
                                           ONE_BUFFER(buffer, size, descriptor),
                                           AT_TARGET,
                                           .context = context});
}

static ssize_t write_parts(struct fid_ep* endpoint, const struct iovec* parts, void** descriptors,
                           size_t count, fi_addr_t peer, uint64_t address, uint64_t key, void* context)
{
    return post(endpoint, (struct request){.call = "fi_writev",
                                           .action = WRITE,
                                           .parts = parts,
                                           .descriptors = descriptors,
                                           .part_count = count,
                                           AT_TARGET,
                                           .context = context});
}

static ssize_t write_message(struct fid_ep* endpoint, const struct fi_msg_rma* message, uint64_t flags)
{
    return post_rma_message(endpoint, "fi_writemsg", WRITE, message, flags);
}

static ssize_t inject_write(struct fid_ep* endpoint, const void* buffer, size_t size, fi_addr_t peer,
                            uint64_t address, uint64_t key)
{
    return post(endpoint, (struct request){
                              .call = "fi_inject_write", .action = WRITE, INJECTED(buffer, size), AT_TARGET});
}

static ssize_t write_data(struct fid_ep* endpoint, const void* buffer, size_t size, void* descriptor,
                          uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key, void* context)
{
    return post(endpoint, (struct request){.call = "fi_writedata",
                                           .action = WRITE,
                                           .flags = FI_REMOTE_CQ_DATA,
                                           ONE_BUFFER(buffer, size, descriptor),
                                           .data = data,
                                           AT_TARGET,
                                           .context = context});
}

static ssize_t inject_write_data(struct fid_ep* endpoint, const void* buffer, size_t size, uint64_t data,
                                 fi_addr_t peer, uint64_t address, uint64_t key)
{
    return post(endpoint, (struct request){.call = "fi_inject_writedata",
                                           .action = WRITE,
                                           .flags = FI_REMOTE_CQ_DATA,
                                           INJECTED(buffer, size),
                                           .data = data,
                                           AT_TARGET});
}

struct fi_ops_rma rma_calls = {sizeof rma_calls, read_buffer,      read_parts,    read_message,
                               write_buffer,     write_parts,      write_message, inject_write,
                               write_data,       inject_write_data};

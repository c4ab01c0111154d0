// The calls of fi_atomic(3), each as a request. Those that take vectors are not modelled.
#include "strict.h"

#define ATOMIC_AT_TARGET                                                                                     \
    .action = ATOMIC, .peer = peer, .remote_address = address, .key = key, .datatype = datatype, .op = op

static ssize_t plain_atomic(struct fid_ep* endpoint, const void* buffer, size_t count, void* descriptor,
                            fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype datatype,
                            enum fi_op op, void* context)
{
    return post(endpoint, (struct request){.call = "fi_atomic",
                                           ATOMIC_AT_TARGET,
                                           ONE_BUFFER(buffer, count * datatype_size(datatype), descriptor),
                                           .context = context});
}

static ssize_t inject_atomic(struct fid_ep* endpoint, const void* buffer, size_t count, fi_addr_t peer,
                             uint64_t address, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
    return post(endpoint, (struct request){.call = "fi_inject_atomic",
                                           ATOMIC_AT_TARGET,
                                           INJECTED(buffer, count * datatype_size(datatype))});
}

static ssize_t fetch_atomic(struct fid_ep* endpoint, const void* buffer, size_t count, void* descriptor,
                            void* result, void* result_descriptor, fi_addr_t peer, uint64_t address,
                            uint64_t key, enum fi_datatype datatype, enum fi_op op, void* context)
{
    return post(endpoint, (struct request){.call = "fi_fetch_atomic",
                                           ATOMIC_AT_TARGET,
                                           ONE_BUFFER(buffer, count * datatype_size(datatype), descriptor),
                                           .result = result,
                                           .result_descriptor = result_descriptor,
                                           .context = context});
}

static ssize_t compare_atomic(struct fid_ep* endpoint, const void* buffer, size_t count, void* descriptor,
                              const void* compare, void* compare_descriptor, void* result,
                              void* result_descriptor, fi_addr_t peer, uint64_t address, uint64_t key,
                              enum fi_datatype datatype, enum fi_op op, void* context)
{
    return post(endpoint, (struct request){.call = "fi_compare_atomic",
                                           ATOMIC_AT_TARGET,
                                           ONE_BUFFER(buffer, count * datatype_size(datatype), descriptor),
                                           .compare = compare,
                                           .compare_descriptor = compare_descriptor,
                                           .result = result,
                                           .result_descriptor = result_descriptor,
                                           .context = context});
}

static ssize_t compare_message(struct fid_ep* endpoint, const struct fi_msg_atomic* message,
                               const struct fi_ioc* compare, void** compare_descriptors, size_t compare_count,
                               struct fi_ioc* result, void** result_descriptors, size_t result_count,
                               uint64_t flags)
{
    REQUIRE(message->iov_count == 1 && message->rma_iov_count == 1 && compare_count <= 1 && result_count <= 1,
            "an atomic message takes one buffer of each kind");
    REQUIRE(message->msg_iov->count == message->rma_iov->count,
            "an atomic message's local and remote counts differ");
    const size_t size = message->msg_iov->count * datatype_size(message->datatype);
    return post(endpoint,
                (struct request){
                    .call = compare_count > 0  ? "fi_compare_atomicmsg"
                            : result_count > 0 ? "fi_fetch_atomicmsg"
                                               : "fi_atomicmsg",
                    .action = ATOMIC,
                    .flags = flags,
                    .has_own_flags = true,
                    ONE_BUFFER(message->msg_iov->addr, size, message->desc != NULL ? *message->desc : NULL),
                    .peer = message->addr,
                    .remote_address = message->rma_iov->addr,
                    .key = message->rma_iov->key,
                    .datatype = message->datatype,
                    .op = message->op,
                    .compare = compare_count > 0 ? compare->addr : NULL,
                    .compare_descriptor = compare_descriptors != NULL ? *compare_descriptors : NULL,
                    .result = result_count > 0 ? result->addr : NULL,
                    .result_descriptor = result_descriptors != NULL ? *result_descriptors : NULL,
                    .context = message->context});
}

static ssize_t fetch_message(struct fid_ep* endpoint, const struct fi_msg_atomic* message,
                             struct fi_ioc* result, void** result_descriptors, size_t result_count,
                             uint64_t flags)
{
    return compare_message(endpoint, message, NULL, NULL, 0, result, result_descriptors, result_count, flags);
}

static ssize_t atomic_message(struct fid_ep* endpoint, const struct fi_msg_atomic* message, uint64_t flags)
{
    return fetch_message(endpoint, message, NULL, NULL, 0, flags);
}

static int validate(enum fi_datatype datatype, enum fi_op op, size_t* count, uint64_t flags)
{
    struct fi_atomic_attr attributes;
    const int result = query_atomic(NULL, datatype, op, &attributes, flags);
    *count = attributes.count;
    return result;
}

static int validate_plain(struct fid_ep* endpoint, enum fi_datatype datatype, enum fi_op op, size_t* count)
{
    (void)endpoint;
    return validate(datatype, op, count, 0);
}

static int validate_fetch(struct fid_ep* endpoint, enum fi_datatype datatype, enum fi_op op, size_t* count)
{
    (void)endpoint;
    return validate(datatype, op, count, FI_FETCH_ATOMIC);
}

static int validate_compare(struct fid_ep* endpoint, enum fi_datatype datatype, enum fi_op op, size_t* count)
{
    (void)endpoint;
    return validate(datatype, op, count, FI_COMPARE_ATOMIC);
}

struct fi_ops_atomic atomic_calls = {sizeof atomic_calls, plain_atomic,    NOT_MODELLED,    atomic_message,
                                     inject_atomic,       fetch_atomic,    NOT_MODELLED,    fetch_message,
                                     compare_atomic,      NOT_MODELLED,    compare_message, validate_plain,
                                     validate_fetch,      validate_compare};

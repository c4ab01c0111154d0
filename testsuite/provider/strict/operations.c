// What all transfers share: the checks of their arguments, their place in a queue, and their end.
#include "strict.h"

enum { CONTEXT_FILLER = 0xa5 };

static uint64_t needed_caps(const struct request* request)
{
    const uint64_t kind = (request->flags & FI_TAGGED) != 0 ? FI_TAGGED : FI_MSG;
    switch (request->action) {
    case SEND:
        return kind | FI_SEND;
    case RECEIVE:
        return kind | FI_RECV | (request->flags & FI_MULTI_RECV);
    case READ:
        return FI_RMA | FI_READ;
    case WRITE:
        return FI_RMA | FI_WRITE;
    default:
        return FI_ATOMIC | (request->result != NULL ? FI_READ : FI_WRITE);
    }
}

static bool fits_in_bits(uint64_t value, size_t bits)
{
    return bits >= 64 || value >> bits == 0;
}

static void check_limits(const struct operation* operation)
{
    const struct personality* self = personality();
    const struct request* request = &operation->request;
    const char* call = request->call;
    const uint64_t missing = needed_caps(request) & ~operation->endpoint->info->caps;
    REQUIRE(missing == 0, "%s needs a capability that was not asked for: %s", call,
            fi_tostr(&missing, FI_TYPE_CAPS));
    REQUIRE(request->action == RECEIVE || operation->length <= self->max_message,
            "%s of %zu bytes exceeds max_msg_size, %zu", call, operation->length, self->max_message);
    REQUIRE((request->flags & FI_INJECT) == 0 || operation->length <= self->inject_size,
            "%s of %zu bytes exceeds inject_size, %zu", call, operation->length, self->inject_size);
    REQUIRE(fits_in_bits(request->tag, self->tag_bits), "%s: the tag has more than %d bits", call,
            self->tag_bits);
    REQUIRE((request->flags & FI_MULTI_RECV) == 0 ||
                ((request->flags & FI_TAGGED) == 0 && request->part_count == 1),
            "%s: FI_MULTI_RECV takes one untagged buffer", call);
    if ((request->flags & FI_REMOTE_CQ_DATA) != 0) {
        REQUIRE(fits_in_bits(request->data, 8 * self->cq_data_size),
                "%s: the CQ data has more than %zu bytes", call, self->cq_data_size);
        REQUIRE(request->action != WRITE || self->family != CXI ||
                    flag_variable("FI_CXI_ENABLE_WRITEDATA", false),
                "%s with CQ data needs FI_CXI_ENABLE_WRITEDATA (-FI_ENOSYS)", call);
    }
    if (request->action == ATOMIC) {
        const size_t count = max_atomic_count(request->datatype, request->op);
        REQUIRE(count > 0 && operation->length <= count * datatype_size(request->datatype),
                "%s: this operation on this datatype takes at most %zu elements", call, count);
    }
}

// Under FI_CONTEXT2, the context is the provider's until the completion.
static bool lends_context(const struct operation* operation)
{
    return (personality()->mode & FI_CONTEXT2) != 0 && !operation->request.is_silent &&
           operation->request.action != PULL;
}

static void check_context_is_free(const struct operation* operation)
{
    const struct request* request = &operation->request;
    REQUIRE(request->context != NULL, "%s has no context, which FI_CONTEXT2 demands", request->call);
    for (const struct operation* other = TAILQ_FIRST(&operation->endpoint->operations); other != NULL;
         other = TAILQ_NEXT(other, open_link)) {
        REQUIRE(other == operation || !lends_context(other) || other->request.context != request->context,
                "%s: the context is in use by an earlier %s", request->call, other->request.call);
    }
}

static void check_context_is_intact(const struct operation* operation)
{
    const unsigned char* bytes = operation->request.context;
    for (size_t index = 0; index < sizeof(struct fi_context2); index++) {
        REQUIRE(bytes[index] == CONTEXT_FILLER, "the context of %s was changed before its completion",
                operation->request.call);
    }
}

// A rendezvous message is checked as it is fetched instead. Its receiver may act on it, and so cause a change
// to the buffer, before the sender has seen the completion.
static bool lends_payload(const struct operation* operation)
{
    const enum action action = operation->request.action;
    return (action == SEND || action == WRITE) && (operation->request.flags & FI_INJECT) == 0 &&
           operation->length <= personality()->max_eager;
}

static int hold_buffers(struct operation* operation, void** descriptors)
{
    static const uint64_t access[] = {
        [SEND] = FI_SEND, [RECEIVE] = FI_RECV, [READ] = FI_READ, [WRITE] = FI_WRITE, [ATOMIC] = FI_WRITE};
    const struct request* request = &operation->request;
    const bool is_read =
        (request->flags & FI_INJECT) == 0 && (request->action != ATOMIC || request->op != FI_ATOMIC_READ);
    int result = 0;
    for (size_t index = 0; result == 0 && index < request->part_count; index++) {
        struct iovec* part = &operation->parts[index];
        void* descriptor = descriptors != NULL ? descriptors[index] : NULL;
        result = is_read ? hold_buffer(operation, *part, descriptor, access[request->action]) : 0;
        part->iov_base = reach_buffer(operation, *part, descriptor);
    }
    if (is_read && result == 0 && request->compare != NULL) {
        result = hold_buffer(operation, (struct iovec){(void*)request->compare, operation->length},
                             request->compare_descriptor, FI_WRITE);
    }
    if (result == 0 && request->result != NULL) {
        result = hold_buffer(operation, (struct iovec){request->result, operation->length},
                             request->result_descriptor, FI_READ);
    }
    return result;
}

struct operation* new_operation(struct endpoint* endpoint, struct request request)
{
    struct operation* operation = allocate(sizeof *operation);
    operation->endpoint = endpoint;
    operation->request = request;
    operation->request.parts = operation->parts;
    operation->request.descriptors = NULL;
    operation->crossings = strict_counters.crossings;
    for (size_t index = 0; index < request.part_count; index++) {
        operation->parts[index] = request.parts[index];
        operation->length += request.parts[index].iov_len;
    }
    TAILQ_INSERT_TAIL(&endpoint->operations, operation, open_link);
    endpoint->receive_count += request.action == RECEIVE;
    endpoint->transmit_count += request.action != RECEIVE && request.action != PULL;
    if (request.action == READ) {
        if (endpoint->read_count++ == 0) {
            endpoint->read_crossings = operation->crossings;
        }
        operation->crossings = endpoint->read_crossings;
    }
    return operation;
}

void end_operation(struct operation* operation, bool has_completed)
{
    struct endpoint* endpoint = operation->endpoint;
    const enum action action = operation->request.action;
    if (has_completed && lends_context(operation)) {
        check_context_is_intact(operation);
    }
    REQUIRE(!has_completed || !lends_payload(operation) ||
                checksum_of(operation->parts, operation->request.part_count) == operation->checksum,
            "the buffer of %s was changed before its completion", operation->request.call);
    for (size_t index = 0; index < operation->held; index++) {
        if (operation->regions[index] != NULL) {
            operation->regions[index]->users--;
        }
        unpin_memory(endpoint->domain, operation->pins[index]);
    }
    endpoint->receive_count -= action == RECEIVE;
    endpoint->transmit_count -= action != RECEIVE && action != PULL;
    endpoint->read_count -= action == READ;
    TAILQ_REMOVE(&endpoint->operations, operation, open_link);
    erase_and_free(operation->snapshot);
    free(operation);
}

// A multi-receive buffer has many completions. `is_last` ends the operation.
void complete(struct operation* operation, struct fi_cq_err_entry entry, int64_t crossings, bool is_last)
{
    const struct request* request = &operation->request;
    const uint64_t direction = request->action == RECEIVE ? FI_RECV : FI_TRANSMIT;
    const bool is_selective = (operation->endpoint->selective_directions & direction) != 0;
    const bool is_wanted = !is_selective || (request->flags & FI_COMPLETION) != 0 || entry.err != 0;
    if (is_wanted && !request->is_silent) {
        entry.op_context = request->context;
        entry.flags |= entry.flags == 0 ? needed_caps(request) : 0;
        add_completion(operation->endpoint->queue, entry, is_last ? operation : NULL, crossings);
    } else if (is_last) {
        end_operation(operation, false);
    }
}

// A provider may refuse any call. STRICT_REFUSALS=N makes it refuse one in N.
static bool has_room(const struct endpoint* endpoint, enum action action)
{
    static size_t refusals = SIZE_MAX;
    if (refusals == SIZE_MAX) {
        refusals = size_variable("STRICT_REFUSALS", 0);
    }
    if (refusals > 0 && random_below(refusals) == 0) {
        return false;
    }
    return action == RECEIVE ? endpoint->receive_count < endpoint->info->rx_attr->size
                             : endpoint->transmit_count < endpoint->info->tx_attr->size;
}

ssize_t post(struct fid_ep* fid, struct request request)
{
    struct endpoint* endpoint = (struct endpoint*)fid;
    ENTER(endpoint->domain);
    REQUIRE(endpoint->port != NULL, "%s before fi_enable", request.call);
    REQUIRE(request.part_count <= personality()->iov_limit, "%s with %zu buffers exceeds iov_limit, %zu",
            request.call, request.part_count, personality()->iov_limit);
    const bool is_receive = request.action == RECEIVE;
    if (request.is_silent) {
        request.flags |= FI_INJECT;
    } else if (!request.has_own_flags) {
        request.flags |= is_receive ? endpoint->info->rx_attr->op_flags : endpoint->info->tx_attr->op_flags;
    }
    int result = has_room(endpoint, request.action) ? 0 : -FI_EAGAIN;
    struct operation* operation = new_operation(endpoint, request);
    check_limits(operation);
    if (lends_context(operation)) {
        check_context_is_free(operation);
        memset(request.context, CONTEXT_FILLER, sizeof(struct fi_context2));
    }
    result = result != 0 ? result : hold_buffers(operation, request.descriptors);
    if (result == 0) {
        operation->checksum =
            lends_payload(operation) ? checksum_of(operation->parts, operation->request.part_count) : 0;
        result = is_receive ? start_receive(operation) : start_transmit(operation);
    }
    if (result != 0) {
        endpoint->was_refused = true;
        end_operation(operation, false);
    }
    return result;
}

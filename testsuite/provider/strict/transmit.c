// Sends, RMA and atomics, from their posting to their effect. The initiator's process does the work of both
// cards. Where the real provider needs the target's CPU, it first waits until the target has polled.
#include "strict.h"

#include <errno.h>

// A poll moves at most one transfer of this size, so that a pipeline is seen to overlap.
#define LONG_TRANSFER (64 * KIB)

static struct record record_of(const struct operation* operation, enum record_kind kind, uint64_t flags)
{
    const struct request* request = &operation->request;
    return (struct record){.kind = kind,
                           .source = id_of(operation->endpoint->port),
                           .flags = flags | (request->flags & FI_REMOTE_CQ_DATA),
                           .tag = request->tag,
                           .data = (request->flags & FI_REMOTE_CQ_DATA) != 0 ? request->data : 0,
                           .length = operation->length,
                           .crossings = operation->crossings + 1};
}

static void count_message(const struct record* record)
{
    strict_counters.messages++;
    strict_counters.message_bytes += (int64_t)record->length;
}

static int find_free_ticket(const struct port* port)
{
    for (int ticket = 0; ticket < MAX_TICKETS; ticket++) {
        if (port->tickets[ticket].state == TICKET_FREE) {
            return ticket;
        }
    }
    return -1;
}

static int start_send(struct operation* operation, struct port* peer)
{
    struct endpoint* endpoint = operation->endpoint;
    const struct request* request = &operation->request;
    const bool is_eager = operation->length <= personality()->max_eager && operation->length < RING_SIZE / 2;
    struct record record = record_of(operation, is_eager ? EAGER_MESSAGE : RENDEZVOUS_MESSAGE,
                                     FI_RECV | ((request->flags & FI_TAGGED) != 0 ? FI_TAGGED : FI_MSG));
    if (!is_eager) {
        record.ticket = operation->ticket = find_free_ticket(endpoint->port);
        record.checksum = checksum_of(operation->parts, request->part_count);
        record.part_count = request->part_count;
        memcpy(record.parts, operation->parts, sizeof record.parts);
    }
    if (record.ticket < 0 || !push_record(peer, &record, operation->parts, request->part_count)) {
        return -FI_EAGAIN;
    }
    count_message(&record);
    if (is_eager) {
        complete(operation, (struct fi_cq_err_entry){0}, 0, true);
    } else {
        endpoint->port->tickets[record.ticket].state = TICKET_WAITING;
        TAILQ_INSERT_TAIL(&endpoint->pending, operation, link);
    }
    return 0;
}

static struct iovec remote_memory(const struct operation* operation, const struct port* peer)
{
    const struct request* request = &operation->request;
    if (operation->length == 0 && personality()->family == RXM) { // verbs checks no key for an empty transfer
        return (struct iovec){NULL, 0};
    }
    const struct exposure* region = find_exposure(peer->domain, request->key);
    REQUIRE(region != NULL, "%s: the target has no open region with the key %#" PRIx64, request->call,
            request->key);
    REQUIRE(region->port == 0 || region->port == peer->serial,
            "%s: the region is bound to another of the target's endpoints", request->call);
    const bool reads = request->action == READ || request->result != NULL;
    const bool writes =
        request->action == WRITE || (request->action == ATOMIC && request->op != FI_ATOMIC_READ);
    REQUIRE((!reads || (region->access & FI_REMOTE_READ) != 0) &&
                (!writes || (region->access & FI_REMOTE_WRITE) != 0),
            "%s: the target's region was not registered for this access", request->call);
    const uint64_t offset = request->remote_address - region->origin;
    REQUIRE(offset <= region->length && operation->length <= region->length - offset,
            "%s: %zu bytes at %#" PRIx64 " are not within the target's region, %zu bytes at %#" PRIx64,
            request->call, operation->length, request->remote_address, region->length, region->origin);
    return (struct iovec){region->memory + offset, operation->length};
}

// Returns false if it must be tried again, or if the target has died.
static bool perform_access(struct operation* operation, struct port* peer)
{
    const struct request* request = &operation->request;
    const struct iovec remote = remote_memory(operation, peer);
    const int error = request->action == ATOMIC
                          ? apply_atomic(operation, peer->process, remote)
                          : copy_with(peer->process, request->action == WRITE ? TO_PEER : FROM_PEER,
                                      operation->parts, request->part_count, &remote, 1);
    if (error == ESRCH) {
        operation->target.serial = 0;
        return false;
    }
    if (request->action == WRITE && (request->flags & FI_REMOTE_CQ_DATA) != 0) {
        REQUIRE(!peer->shares_receives,
                "%s: on a shared receive queue, verbs reports a write with CQ data as a message",
                request->call);
        const struct record notice = record_of(operation, WRITE_NOTICE, FI_RMA | FI_REMOTE_WRITE);
        if (!push_record(peer, &notice, NULL, 0)) {
            return false;
        }
        count_message(&notice);
    }
    TAILQ_REMOVE(&operation->endpoint->pending, operation, link);
    complete(operation, (struct fi_cq_err_entry){.err = error}, operation->crossings + 2, true);
    return true;
}

// The snapshot of an atomic holds its operand, and then what it compares.
static void take_snapshot(struct operation* operation)
{
    struct request* request = &operation->request;
    char* next = operation->snapshot = allocate(2 * operation->length);
    for (size_t index = 0; index < request->part_count; index++) {
        if (operation->parts[index].iov_base != NULL) {
            next = mempcpy(next, operation->parts[index].iov_base, operation->parts[index].iov_len);
        }
    }
    if (request->compare != NULL) {
        request->compare = memcpy(next, request->compare, operation->length);
    }
    operation->parts[0] = (struct iovec){operation->snapshot, operation->length};
    request->part_count = 1;
}

static bool is_ordered(const struct operation* operation)
{
    const uint64_t order = operation->endpoint->info->tx_attr->msg_order;
    switch (operation->request.action) {
    case READ:
        return (order & (FI_ORDER_RAR | FI_ORDER_RMA_RAR)) != 0;
    case WRITE:
        return (order & (FI_ORDER_WAW | FI_ORDER_RMA_WAW)) != 0;
    default:
        return (order &
                (FI_ORDER_ATOMIC_WAW | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_RAR)) != 0;
    }
}

static bool follows_its_like(const struct operation* operation)
{
    for (const struct operation* other = TAILQ_FIRST(&operation->endpoint->pending); other != operation;
         other = TAILQ_NEXT(other, link)) {
        if (other->request.action == operation->request.action &&
            other->target.serial == operation->target.serial) {
            return true;
        }
    }
    return false;
}

// Without FI_DELIVERY_COMPLETE, a short write in software completes before it has landed.
static void complete_early(struct operation* operation)
{
    struct request request = operation->request;
    request.is_silent = true;
    struct operation* rest = new_operation(operation->endpoint, request);
    take_snapshot(rest);
    rest->target = operation->target;
    rest->needs_answer = true;
    rest->answers = operation->answers;
    TAILQ_INSERT_TAIL(&operation->endpoint->pending, rest, link);
    complete(operation, (struct fi_cq_err_entry){0}, 0, true);
}

static void start_access(struct operation* operation, struct port* peer)
{
    const struct request* request = &operation->request;
    const enum action action = request->action;
    ++*(action == READ    ? &strict_counters.reads
        : action == WRITE ? &strict_counters.writes
                          : &strict_counters.atomics);
    operation->needs_answer =
        !(action == ATOMIC ? personality()->atomics_by_card : operation->endpoint->domain->rma_by_card);
    operation->answers = operation->needs_answer ? ask_port(peer) : 0;
    operation->delay = is_ordered(operation) ? 0 : (int)random_below(4);
    if (operation->needs_answer && action != READ && request->result == NULL && !request->is_silent &&
        (request->flags & FI_DELIVERY_COMPLETE) == 0 && operation->length <= personality()->max_eager) {
        complete_early(operation);
        return;
    }
    if ((request->flags & FI_INJECT) != 0 && action != READ) {
        take_snapshot(operation);
    }
    TAILQ_INSERT_TAIL(&operation->endpoint->pending, operation, link);

    // Nothing obliges the program to poll after an injection. On a connection, later sends follow a write.
    const bool goes_at_once = request->is_silent || (action == WRITE && personality()->family == RXM);
    if (goes_at_once && !follows_its_like(operation)) {
        perform_access(operation, peer);
    }
}

static bool writes_first(const struct endpoint* endpoint, const struct port* peer)
{
    for (const struct operation* other = TAILQ_FIRST(&endpoint->pending); other != NULL;
         other = TAILQ_NEXT(other, link)) {
        if (other->request.action == WRITE && other->target.serial == peer->serial) {
            return true;
        }
    }
    return false;
}

// On a connection, a send may not overtake a write.
static bool rxm_accepts(const struct operation* operation, const struct address* address, struct port* peer)
{
    struct endpoint* endpoint = operation->endpoint;
    if (peer == NULL) {
        return rxm_is_connected(endpoint, address);
    }
    return rxm_connect(endpoint, peer) &&
           !(operation->request.action == SEND && writes_first(endpoint, peer)) &&
           rxm_take_credit(endpoint, peer);
}

// Faults are silent, unless a test has broken the endpoints: ofi_rxm keeps trying to connect, and a
// connection or any other provider keeps retransmitting.
int start_transmit(struct operation* operation)
{
    struct endpoint* endpoint = operation->endpoint;
    const struct address* address = address_of_peer(endpoint, &operation->request);
    int result = 0;
    lock_wire();
    const struct port_id target = find_port(address);
    struct port* peer = reach_port(endpoint->port, target);
    if (is_broken(endpoint->port, target)) {
        complete(operation, (struct fi_cq_err_entry){.err = FI_ECONNRESET}, 0, true);
    } else if (personality()->family == RXM && !rxm_accepts(operation, address, peer)) {
        result = -FI_EAGAIN;
    } else if (peer == NULL) {
        if (operation->request.is_silent) {
            end_operation(operation, false);
        }
    } else {
        REQUIRE((endpoint->info->caps &
                 (strcmp(peer->node, endpoint->port->node) == 0 ? FI_LOCAL_COMM | FI_REMOTE_COMM
                                                                : FI_REMOTE_COMM)) != 0,
                "%s to another node without FI_REMOTE_COMM", operation->request.call);
        operation->target = target;
        if (operation->request.action == SEND) {
            result = start_send(operation, peer);
        } else {
            start_access(operation, peer);
        }
    }
    unlock_wire();
    return result;
}

static bool is_fetched(const struct operation* send)
{
    return send->endpoint->port->tickets[send->ticket].state == TICKET_DONE;
}

static void finish_send(struct operation* send, int error)
{
    struct ticket* ticket = &send->endpoint->port->tickets[send->ticket];
    ticket->state = TICKET_FREE;
    TAILQ_REMOVE(&send->endpoint->pending, send, link);
    complete(send, (struct fi_cq_err_entry){.err = error}, ticket->crossings, true);
}

// A send fails even if it has been fetched, as when its acknowledgement is lost.
static void fail_transfer(struct operation* operation)
{
    if (operation->request.action == SEND) {
        finish_send(operation, FI_ECONNRESET);
    } else if (operation->request.action == PULL) {
        end_pull(operation, FI_ECONNRESET);
    } else {
        TAILQ_REMOVE(&operation->endpoint->pending, operation, link);
        complete(operation, (struct fi_cq_err_entry){.err = FI_ECONNRESET}, 0, true);
    }
}

// Returns whether the operation has left the list.
static bool advance_transfer(struct operation* operation)
{
    if (operation->delay > 0) {
        operation->delay--;
        return false;
    }
    lock_wire();
    struct port* peer = reach_port(operation->endpoint->port, operation->target);
    bool is_done = peer != NULL && (!operation->needs_answer || peer->answers != operation->answers);
    if (is_done && operation->request.action == PULL) {
        finish_pull(operation, peer);
    } else if (is_done) {
        is_done = !(is_ordered(operation) && follows_its_like(operation)) && perform_access(operation, peer);
    }
    unlock_wire();
    return is_done;
}

void advance_pending(struct endpoint* endpoint)
{
    if (personality()->family == RXM) {
        rxm_return_credits(endpoint);
    }
    for (struct operation *operation = TAILQ_FIRST(&endpoint->pending), *next; operation != NULL;
         operation = next) {
        next = TAILQ_NEXT(operation, link);
        const bool is_long = operation->length >= LONG_TRANSFER;
        if (is_broken(endpoint->port, operation->target)) {
            fail_transfer(operation);
        } else if (operation->request.action == SEND) {
            if (is_fetched(operation)) {
                finish_send(operation, 0);
            }
        } else if (advance_transfer(operation) && is_long) {
            return;
        }
    }
}

// Whether sleeping would hold anything up.
bool has_work(const struct endpoint* endpoint)
{
    const struct port* port = endpoint->port;
    bool any = endpoint->was_refused || port->is_wanted || port->head != port->tail;
    for (const struct operation* operation = TAILQ_FIRST(&endpoint->pending); operation != NULL && !any;
         operation = TAILQ_NEXT(operation, link)) {
        any =
            operation->request.action != SEND || is_fetched(operation) || is_broken(port, operation->target);
    }
    return any;
}

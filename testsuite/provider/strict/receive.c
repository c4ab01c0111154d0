// Matching: posted receives, multi-receive buffers, unexpected messages, and the provider's own rendezvous.
#include "strict.h"

#include <strings.h>

// One endpoint's share of the list entries of a Slingshot card. The real figure depends on the node's ranks.
enum { UNEXPECTED_IN_HARDWARE = 512 };

static bool is_multi(const struct operation* receive)
{
    return (receive->request.flags & FI_MULTI_RECV) != 0;
}

static bool matches(const struct operation* receive, const struct record* record)
{
    const struct request* request = &receive->request;
    return (request->flags & FI_TAGGED) == (record->flags & FI_TAGGED) &&
           ((request->tag ^ record->tag) & ~request->ignore) == 0;
}

static int64_t later_of(int64_t one, int64_t other)
{
    return one > other ? one : other;
}

// A multi-receive buffer is released in the last message's completion, or in one of its own.
static void finish_message(struct operation* receive, const struct record* record, struct iovec place,
                           int error, int64_t crossings)
{
    const bool is_last = --receive->unfinished == 0 && receive->is_retired;
    const bool is_released_apart = is_last && is_multi(receive) && random_below(2) == 0;
    const size_t length = record->length < place.iov_len ? record->length : place.iov_len;
    struct fi_cq_err_entry entry = {.flags = record->flags,
                                    .len = length,
                                    .buf = is_multi(receive) ? place.iov_base : NULL,
                                    .data = record->data,
                                    .tag = record->tag,
                                    .olen = record->length - length,
                                    .err = length < record->length ? FI_ETRUNC : error};
    entry.flags |= is_last && is_multi(receive) && !is_released_apart ? FI_MULTI_RECV : 0;
    complete(receive, entry, crossings, is_last && !is_released_apart);
    if (is_released_apart) {
        complete(receive, (struct fi_cq_err_entry){.flags = FI_MULTI_RECV}, 0, true);
    }
}

void end_pull(struct operation* pull, int error)
{
    TAILQ_REMOVE(&pull->endpoint->pending, pull, link);
    finish_message(pull->receive, &pull->record, (struct iovec){pull->parts->iov_base, pull->length}, error,
                   pull->crossings);
    end_operation(pull, false);
}

void finish_pull(struct operation* pull, struct port* sender)
{
    const struct record* record = &pull->record;
    const int error = copy_with(sender->process, FROM_PEER, pull->parts, pull->request.part_count,
                                record->parts, record->part_count);
    const struct iovec fetched = {pull->parts->iov_base, record->length};
    const bool is_comparable =
        error == 0 && record->part_count == 1 && pull->parts->iov_len >= record->length;
    REQUIRE(!is_comparable || checksum_of(&fetched, 1) == record->checksum,
            "a peer changed the buffer of a send before it was fetched");
    sender->tickets[record->ticket].crossings = pull->crossings + 1;
    sender->tickets[record->ticket].state = TICKET_DONE;
    wake_port(sender);
    end_pull(pull, error != 0 ? FI_EIO : 0);
}

// Later messages may complete first, as FI_ORDER_SAS orders only the matching.
static void start_pull(struct operation* receive, const struct record* record, const struct iovec* parts)
{
    struct endpoint* endpoint = receive->endpoint;
    struct operation* pull = new_operation(
        endpoint,
        (struct request){.action = PULL, .parts = parts, .part_count = receive->request.part_count});
    pull->receive = receive;
    pull->record = *record;
    pull->target = record->source;
    pull->crossings = later_of(record->crossings, receive->crossings) + 2;
    pull->delay = (int)random_below(3);
    pull->needs_answer = !endpoint->domain->rma_by_card || record->length < personality()->min_pull;
    lock_wire();
    struct port* sender = reach_port(endpoint->port, record->source);
    pull->answers = sender != NULL && pull->needs_answer ? ask_port(sender) : 0;
    unlock_wire();
    TAILQ_INSERT_TAIL(&endpoint->pending, pull, link);
}

// Returns whether the receive can take more. Messages are packed in a multi-receive buffer with no alignment.
static bool deliver(struct operation* receive, struct arrival* arrival)
{
    struct endpoint* endpoint = receive->endpoint;
    const struct record* record = &arrival->record;
    const size_t room = receive->length - receive->filled;
    const size_t length = record->length < room ? record->length : room;
    const struct iovec place = {(char*)receive->parts->iov_base + receive->filled, length};
    const struct iovec* parts = is_multi(receive) ? &place : receive->parts;

    receive->filled += length;
    receive->unfinished++;
    const bool takes_more = is_multi(receive) && room > length && room - length >= endpoint->min_multi_recv;
    if (!takes_more) {
        receive->is_retired = true;
        TAILQ_REMOVE(&endpoint->receives, receive, link);
    }
    if (record->kind == RENDEZVOUS_MESSAGE) {
        start_pull(receive, record, parts);
    } else {
        for (size_t done = 0; done < length; parts++) {
            const size_t size = length - done < parts->iov_len ? length - done : parts->iov_len;
            memcpy(parts->iov_base, arrival->payload + done, size);
            done += size;
        }
        finish_message(receive, record, place, 0, record->crossings);
    }
    erase_and_free(arrival);
    return takes_more;
}

int start_receive(struct operation* receive)
{
    struct endpoint* endpoint = receive->endpoint;
    TAILQ_INSERT_TAIL(&endpoint->receives, receive, link);
    for (struct arrival *arrival = TAILQ_FIRST(&endpoint->unexpected), *next; arrival != NULL;
         arrival = next) {
        next = TAILQ_NEXT(arrival, link);
        if (matches(receive, &arrival->record)) {
            TAILQ_REMOVE(&endpoint->unexpected, arrival, link);
            endpoint->unexpected_count--;
            if (!deliver(receive, arrival)) {
                break;
            }
        }
    }
    return 0;
}

static bool matches_only_in_hardware(void)
{
    const char* mode = getenv("FI_CXI_RX_MATCH_MODE");
    return personality()->family == CXI &&
           (mode == NULL || (strcasecmp(mode, "hybrid") != 0 && strcasecmp(mode, "software") != 0));
}

static void match_arrival(struct endpoint* endpoint, struct arrival* arrival)
{
    const struct record* record = &arrival->record;
    strict_counters.arrivals++;
    if (record->kind == WRITE_NOTICE) {
        const struct fi_cq_err_entry entry = {.flags = record->flags, .data = record->data};
        add_completion(endpoint->queue, entry, NULL, record->crossings);
        free(arrival);
        return;
    }
    for (struct operation* receive = TAILQ_FIRST(&endpoint->receives); receive != NULL;
         receive = TAILQ_NEXT(receive, link)) {
        if (matches(receive, record)) {
            deliver(receive, arrival);
            return;
        }
    }
    TAILQ_INSERT_TAIL(&endpoint->unexpected, arrival, link);
    REQUIRE(++endpoint->unexpected_count <= UNEXPECTED_IN_HARDWARE || !matches_only_in_hardware(),
            "more than %d unexpected messages, and FI_CXI_RX_MATCH_MODE is not hybrid",
            UNEXPECTED_IN_HARDWARE);
}

// Takes only what was there at the start, so that a flood cannot keep one poll from ending. Without
// FI_ORDER_SAS, some messages are overtaken.
void take_arrivals(struct endpoint* endpoint)
{
    const bool is_ordered = (endpoint->info->rx_attr->msg_order & FI_ORDER_SAS) != 0;
    const uint64_t end = endpoint->port->tail;
    struct arrival* overtaken = NULL;
    for (struct record record; endpoint->port->head < end && peek_record(endpoint->port, &record);) {
        struct arrival* arrival =
            allocate(sizeof *arrival + (record.kind == EAGER_MESSAGE ? record.length : 0));
        arrival->record = record;
        pop_record(endpoint->port, &record, arrival->payload);
        if (!is_ordered && overtaken == NULL && random_below(4) == 0) {
            overtaken = arrival;
        } else {
            match_arrival(endpoint, arrival);
        }
    }
    if (overtaken != NULL) {
        match_arrival(endpoint, overtaken);
    }
}

ssize_t cancel_receive(fid_t fid, void* context)
{
    struct endpoint* endpoint = (struct endpoint*)fid;
    ENTER(endpoint->domain);
    for (struct operation* receive = TAILQ_FIRST(&endpoint->receives); receive != NULL;
         receive = TAILQ_NEXT(receive, link)) {
        if (receive->request.context == context) {
            TAILQ_REMOVE(&endpoint->receives, receive, link);
            receive->is_retired = true;
            complete(receive, (struct fi_cq_err_entry){.err = FI_ECANCELED}, 0, receive->unfinished == 0);
            return 0;
        }
    }
    return -FI_ENOENT;
}

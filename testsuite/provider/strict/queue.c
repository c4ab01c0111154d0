// The completion queue. Reading it is what makes progress.
#include "strict.h"

#include <stdio.h>
#include <unistd.h>

void add_completion(struct queue* queue, struct fi_cq_err_entry entry, struct operation* ended,
                    int64_t crossings)
{
    struct completion* completion = allocate(sizeof *completion);
    *completion = (struct completion){.entry = entry, .operation = ended, .crossings = crossings};
    TAILQ_INSERT_TAIL(&queue->completions, completion, link);
}

static void make_progress(struct queue* queue)
{
    for (struct endpoint* endpoint = LIST_FIRST(&queue->endpoints); endpoint != NULL;
         endpoint = LIST_NEXT(endpoint, link)) {
        struct port* port = endpoint->port;
        if (port == NULL) {
            continue;
        }
        if (port->is_wanted) {
            port->is_wanted = false;
            port->answers++;
        }
        take_arrivals(endpoint);
        advance_pending(endpoint);
    }
}

// Each format is a prefix of fi_cq_err_entry.
static void take_completion(struct queue* queue, void* entry, size_t size)
{
    struct completion* completion = TAILQ_FIRST(&queue->completions);
    TAILQ_REMOVE(&queue->completions, completion, link);
    memcpy(entry, &completion->entry, size);
    if (completion->crossings > strict_counters.crossings) {
        strict_counters.crossings = completion->crossings;
    }
    if (completion->operation != NULL) {
        end_operation(completion->operation, true);
    }
    free(completion);
}

static ssize_t read_queue(struct fid_cq* fid, void* entries, size_t count)
{
    struct queue* queue = (struct queue*)fid;
    ENTER(queue->domain);
    make_progress(queue);
    size_t taken = 0;
    for (; taken < count && !TAILQ_EMPTY(&queue->completions); taken++) {
        if (TAILQ_FIRST(&queue->completions)->entry.err != 0) {
            return taken > 0 ? (ssize_t)taken : -FI_EAVAIL;
        }
        take_completion(queue, (char*)entries + taken * queue->entry_size, queue->entry_size);
    }
    return taken > 0 || !TAILQ_EMPTY(&queue->completions) ? (ssize_t)taken : -FI_EAGAIN;
}

static ssize_t read_error(struct fid_cq* fid, struct fi_cq_err_entry* entry, uint64_t flags)
{
    (void)flags;
    struct queue* queue = (struct queue*)fid;
    ENTER(queue->domain);
    if (TAILQ_EMPTY(&queue->completions) || TAILQ_FIRST(&queue->completions)->entry.err == 0) {
        return -FI_EAGAIN;
    }
    take_completion(queue, entry, sizeof *entry);
    return 1;
}

static const char* describe_error(struct fid_cq* fid, int code, const void* data, char* text, size_t size)
{
    (void)fid, (void)data;
    if (text != NULL) {
        snprintf(text, size, "%s", fi_strerror(code));
    }
    return fi_strerror(code);
}

static int control_queue(struct fid* fid, int command, void* argument)
{
    return get_wait_object(((struct queue*)fid)->bell, command, argument);
}

static int close_queue(struct fid* fid)
{
    struct queue* queue = (struct queue*)fid;
    ENTER(queue->domain);
    REQUIRE(LIST_EMPTY(&queue->endpoints), "fi_close of a queue that an endpoint uses (-FI_EBUSY)");
    for (struct fi_cq_err_entry unread; !TAILQ_EMPTY(&queue->completions);) {
        take_completion(queue, &unread, sizeof unread);
    }
    if (queue->bell >= 0) {
        close(queue->bell);
    }
    entered->users--;
    free(queue);
    return 0;
}

static size_t size_of_format(enum fi_cq_format format)
{
    switch (format) {
    case FI_CQ_FORMAT_MSG:
        return sizeof(struct fi_cq_msg_entry);
    case FI_CQ_FORMAT_DATA:
        return sizeof(struct fi_cq_data_entry);
    case FI_CQ_FORMAT_TAGGED:
        return sizeof(struct fi_cq_tagged_entry);
    default:
        return sizeof(struct fi_cq_entry);
    }
}

// opx ignores the wait object that is asked for. efa has no descriptor while it also uses shared memory.
int open_queue(struct fid_domain* domain, struct fi_cq_attr* attributes, struct fid_cq** opened,
               void* context)
{
    static struct fi_ops object_calls = {sizeof object_calls, close_queue, NOT_MODELLED, control_queue,
                                         NOT_MODELLED,        NULL,        NULL};
    static struct fi_ops_cq calls = {
        .size = sizeof calls,
        .read = read_queue,
        .readfrom = NOT_MODELLED,
        .readerr = read_error,
        .sread = NOT_MODELLED,
        .sreadfrom = NOT_MODELLED,
        .signal = NOT_MODELLED,
        .strerror = describe_error,
    };
    ENTER((struct domain*)domain);
    const enum family family = personality()->family;
    const bool waits = attributes->wait_obj != FI_WAIT_NONE && family != OPX;
    const bool has_descriptor = attributes->wait_obj == FI_WAIT_FD || attributes->wait_obj == FI_WAIT_UNSPEC;
    if (waits && (!has_descriptor || (family == EFA && (entered->info->caps & FI_LOCAL_COMM) != 0))) {
        return -FI_ENOSYS;
    }
    struct queue* queue = allocate(sizeof *queue);
    queue->fid = (struct fid_cq){{FI_CLASS_CQ, context, &object_calls}, &calls};
    queue->domain = entered;
    queue->entry_size = size_of_format(attributes->format);
    queue->serial = new_serial();
    queue->bell = waits ? open_bell(queue->serial) : -1;
    TAILQ_INIT(&queue->completions);
    entered->users++;
    *opened = &queue->fid;
    return 0;
}

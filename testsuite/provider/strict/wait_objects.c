// FI_WAIT_FD and fi_trywait, for queues and for counters. A counter serves only for waiting, and never
// counts.
#include "strict.h"

#include <sys/socket.h>
#include <unistd.h>

int get_wait_object(int bell, int command, void* argument)
{
    if (bell < 0 || (command != FI_GETWAIT && command != FI_GETWAITOBJ)) {
        return -FI_ENOSYS;
    }
    *(int*)argument = command == FI_GETWAIT ? bell : FI_WAIT_FD;
    return 0;
}

static void silence_bell(int bell)
{
    REQUIRE(bell >= 0, "fi_trywait on an object that has no wait object");
    for (char byte; recv(bell, &byte, 1, 0) > 0;) {
    }
}

// A descriptor becomes readable only after this, as a card raises an interrupt only when it is armed.
static bool arm_endpoint(struct endpoint* endpoint, uint32_t bell)
{
    if (endpoint == NULL || endpoint->port == NULL) {
        return true;
    }
    endpoint->port->bell = bell;
    endpoint->port->is_armed = true;
    const bool is_idle = !has_work(endpoint);
    endpoint->was_refused = false;
    return is_idle;
}

static bool arm_queue(struct queue* queue)
{
    ENTER(queue->domain);
    silence_bell(queue->bell);
    bool is_idle = TAILQ_EMPTY(&queue->completions);
    for (struct endpoint* endpoint = LIST_FIRST(&queue->endpoints); endpoint != NULL;
         endpoint = LIST_NEXT(endpoint, link)) {
        is_idle &= arm_endpoint(endpoint, queue->serial);
    }
    return is_idle;
}

// Only ofi_rxm ties a counter's descriptor to the card. efa's never becomes readable.
static bool arm_counter(struct counter* counter)
{
    ENTER(counter->domain);
    silence_bell(counter->bell);
    return personality()->family != RXM || arm_endpoint(counter->endpoint, counter->serial);
}

int try_wait(struct fid_fabric* fabric, struct fid** objects, int count)
{
    (void)fabric;
    for (int index = 0; index < count; index++) {
        struct fid* object = objects[index];
        REQUIRE(object->fclass == FI_CLASS_CQ || object->fclass == FI_CLASS_CNTR,
                "fi_trywait on something other than a queue or a counter");
        if (!(object->fclass == FI_CLASS_CQ ? arm_queue((struct queue*)object)
                                            : arm_counter((struct counter*)object))) {
            return -FI_EAGAIN;
        }
    }
    return 0;
}

static int control_counter(struct fid* fid, int command, void* argument)
{
    return get_wait_object(((struct counter*)fid)->bell, command, argument);
}

static int close_counter(struct fid* fid)
{
    struct counter* counter = (struct counter*)fid;
    ENTER(counter->domain);
    REQUIRE(counter->endpoint == NULL, "fi_close of a counter that an endpoint uses (-FI_EBUSY)");
    close(counter->bell);
    entered->users--;
    free(counter);
    return 0;
}

// The counters of cxi and opx have no descriptor.
int open_counter(struct fid_domain* domain, struct fi_cntr_attr* attributes, struct fid_cntr** opened,
                 void* context)
{
    static struct fi_ops object_calls = {sizeof object_calls, close_counter, NOT_MODELLED, control_counter,
                                         NOT_MODELLED,        NULL,          NULL};
    static struct fi_ops_cntr calls = {sizeof calls, NOT_MODELLED, NOT_MODELLED, NOT_MODELLED,
                                       NOT_MODELLED, NOT_MODELLED, NOT_MODELLED, NOT_MODELLED};
    ENTER((struct domain*)domain);
    if (attributes->wait_obj != FI_WAIT_FD || personality()->family == CXI || personality()->family == OPX) {
        return -FI_ENOSYS;
    }
    struct counter* counter = allocate(sizeof *counter);
    counter->fid = (struct fid_cntr){{FI_CLASS_CNTR, context, &object_calls}, &calls};
    counter->domain = entered;
    counter->serial = new_serial();
    counter->bell = open_bell(counter->serial);
    entered->users++;
    *opened = &counter->fid;
    return 0;
}

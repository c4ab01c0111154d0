// FI_WAIT_FD and fi_trywait, for queues and for wait sets. A counter only ties a wait set to an endpoint, and
// never counts.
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

static bool arm_wait_set(struct wait_set* set)
{
    REQUIRE(set->counter != NULL, "fi_trywait on an empty wait set");
    ENTER(set->counter->domain);
    silence_bell(set->bell);
    return arm_endpoint(set->counter->endpoint, set->serial);
}

int try_wait(struct fid_fabric* fabric, struct fid** objects, int count)
{
    (void)fabric;
    for (int index = 0; index < count; index++) {
        struct fid* object = objects[index];
        REQUIRE(object->fclass == FI_CLASS_CQ || object->fclass == FI_CLASS_WAIT,
                "fi_trywait on something other than a queue or a wait set");
        if (!(object->fclass == FI_CLASS_CQ ? arm_queue((struct queue*)object)
                                            : arm_wait_set((struct wait_set*)object))) {
            return -FI_EAGAIN;
        }
    }
    return 0;
}

static int control_wait_set(struct fid* fid, int command, void* argument)
{
    return get_wait_object(((struct wait_set*)fid)->bell, command, argument);
}

static int close_wait_set(struct fid* fid)
{
    struct wait_set* set = (struct wait_set*)fid;
    REQUIRE(set->counter == NULL, "fi_close of a wait set that a counter uses (-FI_EBUSY)");
    close(set->bell);
    free(set);
    return 0;
}

// Only ofi_rxm ties a wait set to the card.
int open_wait_set(struct fid_fabric* fabric, struct fi_wait_attr* attributes, struct fid_wait** opened)
{
    static struct fi_ops object_calls = {sizeof object_calls, close_wait_set, NOT_MODELLED, control_wait_set,
                                         NOT_MODELLED,        NULL,           NULL};
    static struct fi_ops_wait calls = {sizeof calls, NOT_MODELLED};
    (void)fabric;
    if (attributes->wait_obj != FI_WAIT_FD || personality()->family != RXM) {
        return not_modelled();
    }
    struct wait_set* set = allocate(sizeof *set);
    set->fid = (struct fid_wait){{FI_CLASS_WAIT, NULL, &object_calls}, &calls};
    set->serial = new_serial();
    set->bell = open_bell(set->serial);
    *opened = &set->fid;
    return 0;
}

static int close_counter(struct fid* fid)
{
    struct counter* counter = (struct counter*)fid;
    ENTER(counter->domain);
    REQUIRE(counter->endpoint == NULL, "fi_close of a counter that an endpoint uses (-FI_EBUSY)");
    counter->wait_set->counter = NULL;
    entered->users--;
    free(counter);
    return 0;
}

int open_counter(struct fid_domain* domain, struct fi_cntr_attr* attributes, struct fid_cntr** opened,
                 void* context)
{
    static struct fi_ops object_calls = {sizeof object_calls, close_counter, NOT_MODELLED, NOT_MODELLED,
                                         NOT_MODELLED,        NULL,          NULL};
    static struct fi_ops_cntr calls = {sizeof calls, NOT_MODELLED, NOT_MODELLED, NOT_MODELLED,
                                       NOT_MODELLED, NOT_MODELLED, NOT_MODELLED, NOT_MODELLED};
    ENTER((struct domain*)domain);
    if (attributes->wait_obj != FI_WAIT_SET) {
        return not_modelled();
    }
    struct counter* counter = allocate(sizeof *counter);
    counter->fid = (struct fid_cntr){{FI_CLASS_CNTR, context, &object_calls}, &calls};
    counter->domain = entered;
    counter->wait_set = (struct wait_set*)attributes->wait_set;
    counter->wait_set->counter = counter;
    entered->users++;
    *opened = &counter->fid;
    return 0;
}

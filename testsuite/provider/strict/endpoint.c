// An endpoint's life: opening, binding, enabling and closing.
#include "strict.h"

#include <unistd.h>

// libfabric 1.17's headers lack FI_OPT_CUDA_API_PERMITTED.
enum { OPTION_CUDA_API_PERMITTED = FI_OPT_XPU_TRIGGER + 1 };

static int bind_endpoint(struct fid* fid, struct fid* target, uint64_t flags)
{
    struct endpoint* endpoint = (struct endpoint*)fid;
    ENTER(endpoint->domain);
    REQUIRE(endpoint->port == NULL, "fi_ep_bind after fi_enable");
    if (target->fclass == FI_CLASS_AV) {
        REQUIRE(endpoint->peers == NULL, "fi_ep_bind of a second address vector");
        endpoint->peers = (struct address_vector*)target;
        REQUIRE(endpoint->peers->domain == entered, "fi_ep_bind of another domain's address vector");
        endpoint->peers->users++;
        return 0;
    }
    if (target->fclass == FI_CLASS_CNTR && endpoint->counter == NULL) {
        endpoint->counter = (struct counter*)target;
        endpoint->counter->endpoint = endpoint;
        return 0;
    }
    struct queue* queue = (struct queue*)target;
    if (target->fclass != FI_CLASS_CQ || (endpoint->queue != NULL && endpoint->queue != queue)) {
        return not_modelled();
    }
    REQUIRE(queue->domain == entered, "fi_ep_bind of another domain's queue");
    if (endpoint->queue == NULL) {
        LIST_INSERT_HEAD(&queue->endpoints, endpoint, link);
    }
    endpoint->queue = queue;
    endpoint->bound_directions |= flags & (FI_TRANSMIT | FI_RECV);
    endpoint->selective_directions |= (flags & FI_SELECTIVE_COMPLETION) != 0 ? flags : 0;
    return 0;
}

static uint64_t hash_of_text(const char* text)
{
    uint64_t hash = 0;
    for (; text != NULL && *text != '\0'; text++) {
        hash = hash * 1099511628211 + (unsigned char)*text;
    }
    return hash;
}

// cxi's VNI: from the authorization key, where it follows a service's number, or else from Slurm.
static uint64_t virtual_network(const struct fi_info* info)
{
    uint16_t number = 0;
    const uint8_t* key =
        info->ep_attr->auth_key != NULL ? info->ep_attr->auth_key : info->domain_attr->auth_key;
    if (key != NULL) {
        memcpy(&number, key + sizeof(uint32_t), sizeof number);
        return number;
    }
    const char* numbers = getenv("SLINGSHOT_VNIS");
    return numbers != NULL ? strtoul(numbers, NULL, 10) : 0;
}

static uint64_t job_key_of_opx(void)
{
    const char* key = getenv("FI_OPX_UUID");
    REQUIRE(key == NULL ||
                (*key != '\0' && strlen(key) <= 36 && key[strspn(key, "0123456789abcdefABCDEF-")] == '\0'),
            "FI_OPX_UUID is '%s', not up to 32 hexadecimal digits", key);
    return hash_of_text(key != NULL ? key : getenv("SLURM_JOB_ID"));
}

static uint64_t network_key(const struct fi_info* info)
{
    switch (personality()->family) {
    case RXM: // it refuses a connection from a peer whose buffers have another size
        return personality()->inject_size;
    case CXI:
        return virtual_network(info);
    case OPX:
        return job_key_of_opx();
    default:
        return 0;
    }
}

// An hfi1 card has one context for each of its node's cores, and each opx endpoint takes one.
static size_t contexts_of_node(void)
{
    return personality()->family == OPX ? size_variable("STRICT_CONTEXTS", 16) : SIZE_MAX;
}

static int enable_endpoint(struct endpoint* endpoint)
{
    REQUIRE(endpoint->peers != NULL && endpoint->bound_directions == (FI_TRANSMIT | FI_RECV),
            "fi_enable before an address vector and a queue for each direction are bound");
    int error = personality()->family == RXM ? -rxm_open_queues(endpoint) : 0;
    if (error != 0) {
        return -error;
    }
    strict_counters.cuda_calls += (endpoint->info->caps & FI_HMEM) != 0; // it registers its buffers with CUDA
    const uint64_t key = network_key(endpoint->info);
    lock_wire();
    endpoint->port = open_port(&endpoint->address, endpoint->serial, contexts_of_node(), &error);
    if (endpoint->port != NULL) {
        endpoint->port->domain = endpoint->domain->serial;
        endpoint->port->network_key = key;
        endpoint->port->shares_receives = personality()->family == RXM && rxm_shares_receives();
    }
    unlock_wire();
    return -error;
}

static int control_endpoint(struct fid* fid, int command, void* argument)
{
    (void)argument;
    struct endpoint* endpoint = (struct endpoint*)fid;
    ENTER(endpoint->domain);
    if (command != FI_ENABLE) {
        return -FI_ENOSYS;
    }
    return endpoint->port == NULL ? enable_endpoint(endpoint) : 0;
}

// Operations that are under way end without a completion. Completions that are in the queue stay there.
static void discard_operations(struct endpoint* endpoint)
{
    struct queue* queue = endpoint->queue;
    for (struct completion* completion = queue != NULL ? TAILQ_FIRST(&queue->completions) : NULL;
         completion != NULL; completion = TAILQ_NEXT(completion, link)) {
        if (completion->operation != NULL && completion->operation->endpoint == endpoint) {
            completion->operation = NULL;
        }
    }
    while (!TAILQ_EMPTY(&endpoint->operations)) {
        end_operation(TAILQ_FIRST(&endpoint->operations), false);
    }
    for (struct arrival* arrival = TAILQ_FIRST(&endpoint->unexpected); arrival != NULL;) {
        struct arrival* next = TAILQ_NEXT(arrival, link);
        free(arrival);
        arrival = next;
    }
}

static int close_endpoint(struct fid* fid)
{
    struct endpoint* endpoint = (struct endpoint*)fid;
    ENTER(endpoint->domain);
    REQUIRE(endpoint->bound_regions == 0, "fi_close of an endpoint to which %d regions are bound (-FI_EBUSY)",
            endpoint->bound_regions);
    if (endpoint->port != NULL) {
        usleep(1000 * size_variable("STRICT_CLOSE_MS", 0)); // lets a test lose a race for the context
        lock_wire();
        endpoint->port->serial = 0;
        unlock_wire();
    }
    discard_operations(endpoint);
    rxm_close_queues(endpoint);
    if (endpoint->queue != NULL) {
        LIST_REMOVE(endpoint, link);
    }
    if (endpoint->counter != NULL) {
        endpoint->counter->endpoint = NULL;
    }
    if (endpoint->peers != NULL) {
        endpoint->peers->users--;
    }
    entered->users--;
    fi_freeinfo(endpoint->info);
    free(endpoint);
    return 0;
}

static int get_name(fid_t fid, void* address, size_t* size)
{
    const struct endpoint* endpoint = (struct endpoint*)fid;
    REQUIRE(endpoint->port != NULL, "fi_getname before fi_enable");
    const size_t room = *size;
    *size = address_size(endpoint->info);
    if (room < *size) {
        return -FI_ETOOSMALL;
    }
    memcpy(address, &endpoint->address, *size);
    return 0;
}

static int get_option(fid_t fid, int level, int name, void* value, size_t* size)
{
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) {
        return -FI_ENOPROTOOPT;
    }
    *(size_t*)value = ((struct endpoint*)fid)->min_multi_recv;
    *size = sizeof(size_t);
    return 0;
}

static int set_option(fid_t fid, int level, int name, const void* value, size_t size)
{
    if (level == FI_OPT_ENDPOINT && name == OPTION_CUDA_API_PERMITTED) {
        return permit_cuda_calls((struct endpoint*)fid, value, size);
    }
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) {
        return -FI_ENOPROTOOPT;
    }
    REQUIRE(size == sizeof(size_t), "FI_OPT_MIN_MULTI_RECV takes a size_t");
    ((struct endpoint*)fid)->min_multi_recv = *(const size_t*)value;
    return 0;
}

int open_endpoint(struct fid_domain* domain, struct fi_info* info, struct fid_ep** opened, void* context)
{
    static struct fi_ops object_calls = {sizeof object_calls, close_endpoint, bind_endpoint, control_endpoint,
                                         NOT_MODELLED,        NULL,           NULL};
    static struct fi_ops_ep calls = {sizeof calls, cancel_receive, get_option,   set_option,
                                     NOT_MODELLED, NOT_MODELLED,   NOT_MODELLED, NOT_MODELLED};
    static struct fi_ops_cm naming_calls = {
        .size = sizeof naming_calls, .setname = NOT_MODELLED, .getname = get_name};
    ENTER((struct domain*)domain);
    REQUIRE(personality()->family == OPX ||
                strcmp(info->domain_attr->name, entered->info->domain_attr->name) == 0,
            "fi_endpoint: the fi_info is that of %s, not of this domain", info->domain_attr->name);
    struct endpoint* endpoint = allocate(sizeof *endpoint);
    endpoint->fid = (struct fid_ep){.fid = {FI_CLASS_EP, context, &object_calls},
                                    .ops = &calls,
                                    .cm = &naming_calls,
                                    .msg = &message_calls,
                                    .rma = &rma_calls,
                                    .tagged = &tagged_calls,
                                    .atomic = &atomic_calls};
    endpoint->domain = entered;
    endpoint->info = fi_dupinfo(info);
    endpoint->serial = new_serial();
    endpoint->address = own_address(info, endpoint->serial);
    endpoint->min_multi_recv = personality()->min_multi_recv;
    TAILQ_INIT(&endpoint->operations);
    TAILQ_INIT(&endpoint->pending);
    TAILQ_INIT(&endpoint->receives);
    TAILQ_INIT(&endpoint->unexpected);
    entered->users++;
    *opened = &endpoint->fid;
    return 0;
}

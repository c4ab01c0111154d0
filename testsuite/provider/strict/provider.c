// The entry point, the fabric and the domain.
#include "strict.h"

#include <rdma/providers/fi_prov.h>

#include <malloc.h>
#include <pthread.h>

__attribute__((visibility("default"))) struct strict_counters strict_counters;

static pthread_mutex_t provider_mutex = PTHREAD_MUTEX_INITIALIZER;

void* allocate(size_t size)
{
    void* memory = calloc(1, size + 1);
    REQUIRE(memory != NULL, "out of memory");
    strict_counters.allocations++;
    return memory;
}

// Tests count a program's copies of a payload by searching its memory, so the provider leaves none there.
void erase_and_free(void* memory)
{
    if (memory != NULL) {
        explicit_bzero(memory, malloc_usable_size(memory));
    }
    free(memory);
}

unsigned random_below(unsigned bound)
{
    static unsigned state = 1;
    return (unsigned)rand_r(&state) % bound;
}

int not_modelled(void)
{
    violation("the program called a function of libfabric that the strict provider does not model");
}

struct domain* enter_domain(struct domain* domain)
{
    REQUIRE(domain->callers++ == 0 || domain->info->domain_attr->threading == FI_THREAD_SAFE,
            "two threads are in one domain, which is not FI_THREAD_SAFE");
    pthread_mutex_lock(&provider_mutex);
    return domain;
}

void leave_domain(struct domain** domain)
{
    pthread_mutex_unlock(&provider_mutex);
    (*domain)->callers--;
}

static int close_domain(struct fid* fid)
{
    struct domain* domain = (struct domain*)fid;
    {
        ENTER(domain);
        REQUIRE(domain->users == 0, "fi_close of a domain with %d open objects (-FI_EBUSY)", domain->users);
        flush_cache(domain);
        domain->fabric->users--;
    }
    fi_freeinfo(domain->info);
    free(domain);
    return 0;
}

// The first generations of EFA keep their RDMA off for a program that asks for an API before 1.18.
static bool has_rma_by_card(uint32_t version)
{
    return personality()->family == EFA
               ? flag_variable("FI_EFA_USE_DEVICE_RDMA", version >= FI_VERSION(1, 18))
               : personality()->rma_by_card;
}

// The name of the first domain that this process opened. A test program finds it with dlsym.
__attribute__((visibility("default"))) char strict_first_domain[64];

static int open_domain(struct fid_fabric* fabric, struct fi_info* info, struct fid_domain** opened,
                       void* context)
{
    static struct fi_ops object_calls = {sizeof object_calls, close_domain, NOT_MODELLED, NOT_MODELLED,
                                         NOT_MODELLED,        NULL,         NULL};
    static struct fi_ops_domain calls = {
        .size = sizeof calls,
        .av_open = open_address_vector,
        .cq_open = open_queue,
        .endpoint = open_endpoint,
        .scalable_ep = NOT_MODELLED,
        .cntr_open = open_counter,
        .poll_open = NOT_MODELLED,
        .stx_ctx = NOT_MODELLED,
        .srx_ctx = NOT_MODELLED,
        .query_atomic = query_atomic,
    };
    REQUIRE(is_known_domain(info->domain_attr->name), "fi_domain: there is no domain %s",
            info->domain_attr->name);
    if (strict_first_domain[0] == '\0') {
        snprintf(strict_first_domain, sizeof strict_first_domain, "%s", info->domain_attr->name);
    }
    struct domain* domain = allocate(sizeof *domain);
    domain->fid = (struct fid_domain){{FI_CLASS_DOMAIN, context, &object_calls}, &calls, &registration_calls};
    domain->fabric = (struct fabric*)fabric;
    domain->info = fi_dupinfo(info);
    domain->serial = new_serial();
    domain->rma_by_card = has_rma_by_card(fabric->api_version);
    TAILQ_INIT(&domain->regions);
    TAILQ_INIT(&domain->cache);
    domain->fabric->users++;
    *opened = &domain->fid;
    return 0;
}

static int close_fabric(struct fid* fid)
{
    struct fabric* fabric = (struct fabric*)fid;
    REQUIRE(fabric->users == 0, "fi_close of a fabric with an open domain (-FI_EBUSY)");
    free(fabric);
    return 0;
}

static int open_fabric(struct fi_fabric_attr* attributes, struct fid_fabric** opened, void* context)
{
    static struct fi_ops object_calls = {sizeof object_calls, close_fabric, NOT_MODELLED, NOT_MODELLED,
                                         NOT_MODELLED,        NULL,         NULL};
    static struct fi_ops_fabric calls = {
        .size = sizeof calls,
        .domain = open_domain,
        .passive_ep = NOT_MODELLED,
        .eq_open = NOT_MODELLED,
        .wait_open = open_wait_set,
        .trywait = try_wait,
    };
    REQUIRE(strcmp(attributes->name, personality()->fabric) == 0, "fi_fabric: there is no fabric %s",
            attributes->name);
    struct fabric* fabric = allocate(sizeof *fabric);
    fabric->fid = (struct fid_fabric){{FI_CLASS_FABRIC, context, &object_calls}, &calls, 0};
    *opened = &fabric->fid;
    return 0;
}

static void clean_up(void) {}

__attribute__((visibility("default"))) struct fi_provider* fi_prov_ini(void)
{
    // Of two providers with one name, libfabric hides the earlier version: here, its own.
    static struct fi_provider provider = {
        .version = FI_VERSION(999, 0),
        .fi_version = FI_VERSION(2, 99),
        .getinfo = get_info,
        .fabric = open_fabric,
        .cleanup = clean_up,
    };
    provider.name = personality()->provider;
    return &provider;
}

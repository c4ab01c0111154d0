// Real registrations, the limit on locked memory, and the registration cache.
#include "strict.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

bool may_pin(size_t length)
{
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return (size_t)strict_counters.pinned_bytes + length <= limit.rlim_cur;
}

// Faults the pages in, as pinning does. A kernel before 5.14 refuses even an empty range, and cannot tell.
static bool is_accessible(const char* start, size_t length, bool writes)
{
    const int advice = writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    const size_t slack = (uintptr_t)start % getpagesize();
    return madvise((void*)(start - slack), length + slack, advice) == 0 || madvise(NULL, 0, advice) != 0;
}

static void drop_pin(struct domain* domain, struct pin* pin)
{
    if (pin->is_cached) {
        TAILQ_REMOVE(&domain->cache, pin, link);
        domain->cached_count--;
        domain->cached_bytes -= pin->length;
    }
    strict_counters.pinned_bytes -= (int64_t)pin->length;
    free(pin);
}

static bool evict_one(struct domain* domain)
{
    for (struct pin* pin = TAILQ_FIRST(&domain->cache); pin != NULL; pin = TAILQ_NEXT(pin, link)) {
        if (pin->users == 0) {
            drop_pin(domain, pin);
            return true;
        }
    }
    return false;
}

void flush_cache(struct domain* domain)
{
    while (evict_one(domain)) {
    }
}

// As in libfabric, the bounds are checked before an entry is added, so that one entry may exceed them.
static bool make_room(struct domain* domain)
{
    const size_t max_count = size_variable("FI_MR_CACHE_MAX_COUNT", 1024);
    const size_t max_bytes = size_variable("FI_MR_CACHE_MAX_SIZE", SIZE_MAX);
    while (domain->cached_count >= max_count || domain->cached_bytes >= max_bytes) {
        if (!evict_one(domain)) {
            return false;
        }
    }
    return true;
}

// efa caches only what it registers itself, and nothing if the program has offered FI_MR_LOCAL.
static bool uses_cache(const struct domain* domain, enum pin_origin origin)
{
    const bool is_local = (domain->info->domain_attr->mr_mode & FI_MR_LOCAL) != 0;
    return origin != BY_PROGRAM_UNCACHED &&
           (personality()->caches_registrations || (origin == BY_PROVIDER && !is_local));
}

// As libfabric's monitor does, it compares the ids of GPU allocations when it finds an entry.
static struct pin* find_cached(struct domain* domain, const char* start, size_t length)
{
    for (struct pin* pin = TAILQ_FIRST(&domain->cache); pin != NULL; pin = TAILQ_NEXT(pin, link)) {
        if (pin->start <= start && start + length <= pin->start + pin->length && is_still_allocated(pin)) {
            TAILQ_REMOVE(&domain->cache, pin, link);
            TAILQ_INSERT_TAIL(&domain->cache, pin, link);
            pin->users++;
            return pin;
        }
    }
    return NULL;
}

struct pin* pin_memory(struct domain* domain, const void* start, size_t length, bool writes,
                       enum pin_origin origin, int* error)
{
    const bool is_cached = uses_cache(domain, origin);
    struct pin* pin = is_cached ? find_cached(domain, start, length) : NULL;
    if (pin != NULL) {
        return pin;
    }
    // The cache of verbs registers everything for writing. After any failure, a cache makes room and retries.
    const struct gpu_memory gpu = find_gpu_memory(start);
    if (gpu.backing == NULL && !is_accessible(start, length, writes || personality()->family == RXM)) {
        if (is_cached) {
            flush_cache(domain);
        }
        *error = EFAULT;
        return NULL;
    }
    while (!may_pin(length)) {
        if (!evict_one(domain)) {
            *error = ENOMEM;
            return NULL;
        }
    }
    pin = allocate(sizeof *pin);
    *pin = (struct pin){.start = start, .length = length, .gpu = gpu, .users = 1};
    if (is_cached && make_room(domain)) {
        pin->is_cached = true;
        TAILQ_INSERT_TAIL(&domain->cache, pin, link);
        domain->cached_count++;
        domain->cached_bytes += length;
    }
    strict_counters.registrations++;
    strict_counters.pinned_bytes += (int64_t)length;
    return pin;
}

void unpin_memory(struct domain* domain, struct pin* pin)
{
    if (pin != NULL && --pin->users == 0 && !pin->is_cached) {
        drop_pin(domain, pin);
    }
}

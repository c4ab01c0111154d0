// Memory regions: their keys, their binding to endpoints, and the descriptors of local buffers.
#include "strict.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

// An internal flag of libfabric's, which ofi_rxm passes on to verbs.
#define UNCACHED ((uint64_t)1 << 60)

static bool has_mr_mode(const struct domain* domain, int bit)
{
    return (domain->info->domain_attr->mr_mode & bit) != 0;
}

static void enable_region(struct region* region)
{
    const struct domain* domain = region->domain;
    region->is_enabled = true;
    region->fid.key = region->key;
    if ((region->access & REMOTE_ACCESS) == 0) {
        return;
    }
    const struct exposure exposure = {
        .domain = domain->serial,
        .port = region->endpoint != NULL ? region->endpoint->serial : 0,
        .key = region->key,
        .access = region->access,
        .origin = has_mr_mode(domain, FI_MR_VIRT_ADDR) ? (uintptr_t)region->start : 0,
        .memory = address_for_card(region, region->start),
        .length = region->length,
    };
    lock_wire();
    region->exposure = add_exposure(&exposure);
    unlock_wire();
    strict_counters.exposed_bytes += (int64_t)region->length;
    strict_counters.gpu_bytes_exposed += exposure.memory != region->start ? (int64_t)region->length : 0;
}

static int close_region(struct fid* fid)
{
    struct region* region = (struct region*)fid;
    ENTER(region->domain);
    REQUIRE(region->users == 0, "fi_close of a region that %d operations still use", region->users);
    if (region->exposure != NULL) {
        REQUIRE(region->pin == NULL || is_still_allocated(region->pin),
                "GPU memory was freed while it was exposed");
        lock_wire();
        region->exposure->domain = 0;
        unlock_wire();
        strict_counters.exposed_bytes -= (int64_t)region->length;
    }
    if (region->endpoint != NULL) {
        region->endpoint->bound_regions--;
    }
    unpin_memory(entered, region->pin);
    TAILQ_REMOVE(&entered->regions, region, link);
    entered->users--;
    free(region);
    return 0;
}

static int bind_region(struct fid* fid, struct fid* target, uint64_t flags)
{
    struct region* region = (struct region*)fid;
    struct endpoint* endpoint = (struct endpoint*)target;
    ENTER(region->domain);
    REQUIRE(has_mr_mode(entered, FI_MR_ENDPOINT), "fi_mr_bind without FI_MR_ENDPOINT");
    REQUIRE(target->fclass == FI_CLASS_EP && endpoint->domain == entered && flags == 0,
            "fi_mr_bind needs an endpoint of the region's domain, and no flags");
    REQUIRE(endpoint->port != NULL, "fi_mr_bind to an endpoint that is not enabled");
    REQUIRE(region->endpoint == NULL && !region->is_enabled, "fi_mr_bind of a region that is bound already");
    region->endpoint = endpoint;
    endpoint->bound_regions++;
    return 0;
}

static int control_region(struct fid* fid, int command, void* argument)
{
    (void)argument;
    struct region* region = (struct region*)fid;
    ENTER(region->domain);
    if (command != FI_ENABLE) {
        return -FI_ENOSYS;
    }
    REQUIRE(region->endpoint != NULL, "fi_mr_enable of a region that is bound to no endpoint");
    if (!region->is_enabled) {
        enable_region(region);
    }
    return 0;
}

static int choose_key(const struct domain* domain, const struct fi_mr_attr* attributes, uint64_t* key)
{
    const size_t size = domain->info->domain_attr->mr_key_size;
    if (has_mr_mode(domain, FI_MR_PROV_KEY)) { // the top bit shows a key that was cut short
        *key = new_serial() | (uint64_t)1 << (8 * size - 1);
        return 0;
    }
    *key = attributes->requested_key;
    if ((attributes->access & REMOTE_ACCESS) == 0) {
        return 0;
    }
    REQUIRE(size == 8 || *key >> 8 * size == 0, "fi_mr_reg: the key is longer than %zu bytes", size);
    lock_wire();
    const bool is_taken = find_exposure(domain->serial, *key) != NULL;
    unlock_wire();
    return is_taken ? -FI_ENOKEY : 0;
}

static int register_attributes(struct fid* fid, const struct fi_mr_attr* attributes, uint64_t flags,
                               struct fid_mr** opened)
{
    static struct fi_ops calls = {sizeof calls, close_region, bind_region, control_region,
                                  NOT_MODELLED, NULL,         NULL};
    ENTER((struct domain*)fid);
    const uint64_t access = attributes->access;
    REQUIRE(attributes->iov_count == 1 && (flags == 0 || (flags == UNCACHED && personality()->family == RXM)),
            "fi_mr_reg takes one buffer, and no flag that the provider does not know");
    REQUIRE(attributes->offset == 0, "fi_mr_reg: the offset is reserved, and must be 0");
    REQUIRE(access != 0 && (access & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE | REMOTE_ACCESS)) == 0,
            "fi_mr_reg: %#" PRIx64 " is not a set of access rights", access);
    const struct iovec memory = *attributes->mr_iov;
    uint64_t key = 0;
    int error = check_registered_kind(entered, attributes);
    error = error != 0 ? error : -choose_key(entered, attributes, &key);
    struct pin* pin = NULL;
    if (error == 0 && personality()->pins_memory && memory.iov_len > 0) {
        const bool writes = (access & (FI_RECV | FI_READ | FI_REMOTE_WRITE)) != 0;
        pin = pin_memory(entered, memory.iov_base, memory.iov_len, writes,
                         flags == 0 ? BY_PROGRAM : BY_PROGRAM_UNCACHED, &error);
    }
    if (error != 0) {
        return -error;
    }
    struct region* region = allocate(sizeof *region);
    *region = (struct region){.fid = {{FI_CLASS_MR, attributes->context, &calls}, region, FI_KEY_NOTAVAIL},
                              .domain = entered,
                              .start = memory.iov_base,
                              .length = memory.iov_len,
                              .access = access,
                              .key = key,
                              .pin = pin};
    TAILQ_INSERT_HEAD(&entered->regions, region, link);
    entered->users++;
    if (!has_mr_mode(entered, FI_MR_ENDPOINT)) {
        enable_region(region);
    }
    *opened = &region->fid;
    return 0;
}

static int register_parts(struct fid* fid, const struct iovec* parts, size_t count, uint64_t access,
                          uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr** opened,
                          void* context)
{
    const struct fi_mr_attr attributes = {.mr_iov = parts,
                                          .iov_count = count,
                                          .access = access,
                                          .offset = offset,
                                          .requested_key = key,
                                          .context = context};
    return register_attributes(fid, &attributes, flags, opened);
}

static int register_buffer(struct fid* fid, const void* buffer, size_t size, uint64_t access, uint64_t offset,
                           uint64_t key, uint64_t flags, struct fid_mr** opened, void* context)
{
    return register_parts(fid, &(struct iovec){(void*)buffer, size}, 1, access, offset, key, flags, opened,
                          context);
}

struct fi_ops_mr registration_calls = {sizeof registration_calls, register_buffer, register_parts,
                                       register_attributes};

// Whether the provider registers a buffer that comes without a descriptor, rather than copy it.
static bool is_registered_implicitly(const struct operation* operation)
{
    const struct personality* self = personality();
    const enum action action = operation->request.action;
    if (!self->pins_memory || action == ATOMIC) {
        return false;
    }
    if (self->family == CXI) {
        return action == RECEIVE || action == READ || operation->length > self->inject_size;
    }
    const bool is_packet_buffer = action == RECEIVE && (operation->request.flags & FI_TAGGED) == 0;
    return action == READ || action == WRITE || (operation->length > self->max_eager && !is_packet_buffer);
}

// Checks a local buffer against its descriptor, and keeps its memory registered until the operation ends.
int hold_buffer(struct operation* operation, struct iovec buffer, void* descriptor, uint64_t access)
{
    struct domain* domain = operation->endpoint->domain;
    const char* call = operation->request.call;
    const char* start = buffer.iov_base;
    if (buffer.iov_len == 0 || personality()->family == OPX) {
        return 0;
    }
    if (descriptor == NULL) {
        REQUIRE(!has_mr_mode(domain, FI_MR_LOCAL), "%s has no descriptor, which FI_MR_LOCAL demands", call);
        int error = 0;
        if (is_registered_implicitly(operation)) {
            operation->pins[operation->held++] = pin_memory(
                domain, start, buffer.iov_len, (access & (FI_RECV | FI_READ)) != 0, BY_PROVIDER, &error);
        }
        return -error;
    }
    struct region* region = TAILQ_FIRST(&domain->regions);
    while (region != NULL && region != descriptor) {
        region = TAILQ_NEXT(region, link);
    }
    REQUIRE(region != NULL, "%s: the descriptor is not that of an open region of this domain", call);
    REQUIRE(region->start <= start && start + buffer.iov_len <= region->start + region->length,
            "%s: the buffer of %zu bytes is not within its descriptor's region", call, buffer.iov_len);
    REQUIRE((region->access & access) == access, "%s: the region was not registered for this access", call);
    if (region->endpoint != NULL) { // such a region must be closed before its endpoint, whatever is posted
        REQUIRE(region->endpoint == operation->endpoint, "%s: the region is another endpoint's", call);
        return 0;
    }
    region->users++;
    operation->regions[operation->held++] = region;
    return 0;
}

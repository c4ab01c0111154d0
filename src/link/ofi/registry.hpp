// A domain's memory registrations, and its budget of pinnable memory.
//
// Moor keeps no cache of registrations. It registers memory for each transfer, and relies on the provider's
// cache, which sees when the program unmaps memory, or frees a GPU's.
#pragma once

#include "link/link.hpp"
#include "link/ofi/handles.hpp"
#include "link/ofi/operation_pool.hpp"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <memory>
#include <optional>
#include <random>
#include <span>

namespace moor::link::ofi {

class Domain;
class Registry;

struct Region {
    explicit Region(Registry& owner) : registry(owner) {}

    Registry& registry;
    Owned<fid_mr> handle;
    Bytes charge = 0; // against the budget
    Region* next = nullptr;
};

struct ReleaseRegion {
    void operator()(Region* region) const;
};

// Memory stays registered while this exists. It must not outlive its domain.
struct Registration {
    std::unique_ptr<Region, ReleaseRegion> region; // null if the provider needs no registration
    void* descriptor = nullptr;
    RemoteAddress remote; // of the first byte, if the memory is exported
};

// Endpoint describes the two calls that register memory.
class Registry {
public:
    Registry(const Domain& domain, Bytes budget);
    Registry(const Registry&) = delete;
    Registry& operator=(const Registry&) = delete;

    Registration register_own(fid_ep* endpoint, std::span<const std::byte> memory, std::uint64_t access);
    std::optional<Registration> try_register(fid_ep* endpoint, std::span<const std::byte> memory,
                                             std::uint64_t access, OptionalGpu gpu = {});

    Bytes pinnable() const { return pinnable_; }

    // Whether the driver has refused GPU memory and has never taken any, as when its kernel module is
    // missing. No more is tried then, because each refusal empties the provider's cache.
    bool refuses_gpus() const { return has_refused_gpu_ && !has_pinned_gpu_; }

    // An endpoint does not close while a region is bound to it (FI_MR_ENDPOINT).
    void close_bound_regions();

    // Whether a peer may have been told a key for writing that the provider chose. Unless its region bypassed
    // the provider's cache, such a key can stay valid, or be issued again, until the domain closes.
    bool may_cache_write_key() const { return may_cache_write_key_; }

private:
    friend ReleaseRegion;

    // Memory that the driver has refused to pin.
    struct Refusal {
        std::uintptr_t begin = 0;
        std::uintptr_t end = 0;
        int skips_left = 0;
    };

    bool has_mode(int bit) const;
    bool needs_region(std::uint64_t access) const;
    Registration open_region(fid_ep* endpoint, std::span<const std::byte> memory, std::uint64_t access,
                             bool is_lasting, OptionalGpu gpu);
    std::uint64_t choose_key(bool is_exported);
    bool skip_as_refused(std::span<const std::byte> memory);
    void note_refusal(std::span<const std::byte> memory);

    const Domain& domain_;
    Bytes pinnable_;
    OperationPool<Region> regions_;
    std::array<Refusal, 8> refusals_ = {};
    std::size_t refusal_count_ = 0;
    std::mt19937_64 random_;
    std::uint64_t next_key_ = 1;
    bool may_cache_write_key_ = false;
    bool has_pinned_gpu_ = false;
    bool has_refused_gpu_ = false;
};

} // namespace moor::link::ofi

#include "link/ofi/registry.hpp"

#include "link/ofi/domain.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <utility>

namespace moor::link::ofi {
namespace {

constexpr std::uint64_t remote_access = FI_REMOTE_READ | FI_REMOTE_WRITE;

// Refused memory is tried again after this many transfers, since other memory may have taken its address.
constexpr int skips_after_refusal = 256;

std::uintptr_t address_of(std::span<const std::byte> memory)
{
    return reinterpret_cast<std::uintptr_t>(memory.data());
}

std::mt19937_64 seeded_generator()
{
    std::random_device source;
    std::seed_seq seed = {source(), source(), source(), source()};
    return std::mt19937_64(seed);
}

int register_gpu_memory(fid_domain* domain, std::span<const std::byte> memory, int gpu, std::uint64_t access,
                        std::uint64_t key, fid_mr** region)
{
    // ofi_rxm copies the whole structure as its own release defines it, which may be longer than this one.
    struct {
        fi_mr_attr attributes;
        std::array<std::byte, 64> later_fields;
    } padded = {};
    const iovec part = {const_cast<std::byte*>(memory.data()), memory.size()};
    fi_mr_attr& attributes = padded.attributes;
    attributes.mr_iov = &part;
    attributes.iov_count = 1;
    attributes.access = access;
    attributes.requested_key = key;
    attributes.iface = FI_HMEM_CUDA;
    attributes.device.cuda = gpu;
    return fi_mr_regattr(domain, &attributes, 0, region);
}

} // namespace

void ReleaseRegion::operator()(Region* region) const
{
    region->handle.reset();
    region->registry.pinnable_ += std::exchange(region->charge, 0);
    region->registry.regions_.release(*region);
}

Registry::Registry(const Domain& domain, Bytes budget)
    : domain_(domain), pinnable_(budget), random_(seeded_generator())
{
}

bool Registry::has_mode(int bit) const
{
    return (domain_.info().domain_attr->mr_mode & bit) != 0;
}

bool Registry::needs_region(std::uint64_t access) const
{
    return (access & remote_access) != 0 || domain_.needs_registration();
}

// A provider whose NIC reads memory itself would otherwise register each packet's own range as it is sent.
Registration Registry::register_own(fid_ep* endpoint, std::span<const std::byte> memory, std::uint64_t access)
{
    const bool is_read_by_nic = domain_.provider().rma == plan::RmaSupport::hardware;
    return needs_region(access) || is_read_by_nic ? open_region(endpoint, memory, access, true, std::nullopt)
                                                  : Registration();
}

std::optional<Registration> Registry::try_register(fid_ep* endpoint, std::span<const std::byte> memory,
                                                   std::uint64_t access, OptionalGpu gpu)
{
    if (!gpu && !needs_region(access)) {
        return Registration();
    }
    if (std::ssize(memory) > pinnable_ || skip_as_refused(memory)) {
        return std::nullopt;
    }
    try {
        const bool is_window = (access & FI_REMOTE_WRITE) != 0;
        Registration registration = open_region(endpoint, memory, access, is_window, gpu);
        registration.region->charge = std::ssize(memory);
        pinnable_ -= std::ssize(memory);
        has_pinned_gpu_ |= gpu.has_value();
        return registration;
    } catch (const FabricError& error) {
        has_refused_gpu_ |= gpu && error.code != FI_ENOMEM;
        if (error.code == FI_EFAULT) {
            note_refusal(memory);
        }
        return std::nullopt;
    }
}

// A lasting region bypasses the provider's cache if it can. There it would take the room of the transfers'
// buffers, and its key would stay valid after it is closed.
Registration Registry::open_region(fid_ep* endpoint, std::span<const std::byte> memory, std::uint64_t access,
                                   bool is_lasting, OptionalGpu gpu)
{
    const bool is_exported = (access & remote_access) != 0;
    const std::uint64_t key = choose_key(is_exported);
    Registration registration;
    registration.region.reset(&regions_.take(*this));
    std::uint64_t flags = is_lasting ? domain_.provider().uncached_mr_flag : 0;
    domain_.open(registration.region->handle, "fi_mr_reg", [&](fid_mr** out) {
        if (gpu) {
            return register_gpu_memory(domain_.get(), memory, *gpu, access, key, out);
        }
        const auto try_once = [&] {
            return fi_mr_reg(domain_.get(), memory.data(), memory.size(), access, 0, key, flags, out,
                             nullptr);
        };
        const int result = try_once();
        return result == -FI_EBADFLAGS && std::exchange(flags, 0) != 0 ? try_once() : result;
    });

    fid_mr* handle = registration.region->handle.get();
    if (has_mode(FI_MR_ENDPOINT)) {
        domain_.check(fi_mr_bind(handle, &endpoint->fid, 0), "fi_mr_bind");
        domain_.check(fi_mr_enable(handle), "fi_mr_enable");
    }
    registration.descriptor = fi_mr_desc(handle);
    if (is_exported) {
        registration.remote = {fi_mr_key(handle), has_mode(FI_MR_VIRT_ADDR) ? address_of(memory) : 0};
        domain_.check(registration.remote.key == FI_KEY_NOTAVAIL ? -FI_ENOKEY : 0, "fi_mr_key");
        may_cache_write_key_ |= (access & FI_REMOTE_WRITE) != 0 && has_mode(FI_MR_PROV_KEY) && flags == 0;
    }
    return registration;
}

// RMA operations do not carry the job token. So an export's key is random, if the provider lets us choose it.
std::uint64_t Registry::choose_key(bool is_exported)
{
    const std::size_t key_bits = 8 * std::clamp<std::size_t>(domain_.info().domain_attr->mr_key_size, 1, 8);
    return is_exported ? random_() >> (64 - key_bits) : next_key_++;
}

void Registry::close_bound_regions()
{
    if (has_mode(FI_MR_ENDPOINT)) {
        for (Region& region : regions_.all()) {
            region.handle.reset();
        }
    }
}

// The cache of verbs registers all memory for writing, so it refuses read-only memory. It also empties itself
// before it gives up, so each attempt would cost every other buffer its registration.
bool Registry::skip_as_refused(std::span<const std::byte> memory)
{
    if (refusal_count_ == 0) [[likely]] {
        return false;
    }
    const std::uintptr_t begin = address_of(memory);
    for (Refusal& refusal : refusals_) {
        if (refusal.skips_left > 0 && begin < refusal.end && refusal.begin < begin + memory.size()) {
            refusal.skips_left--;
            return true;
        }
    }
    return false;
}

void Registry::note_refusal(std::span<const std::byte> memory)
{
    const std::uintptr_t begin = address_of(memory);
    refusals_[refusal_count_++ % refusals_.size()] = {begin, begin + memory.size(), skips_after_refusal};
}

} // namespace moor::link::ofi

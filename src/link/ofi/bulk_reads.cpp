#include "link/ofi/bulk_reads.hpp"

#include "link/ofi/tagged_transfers.hpp"
#include "plan/providers.hpp"

#include <rdma/fi_rma.h>

#include <algorithm>
#include <utility>

namespace moor::link::ofi {
namespace {

// The ranks of a node share the NIC's keys.
constexpr std::size_t max_exposures = 1024;

// Half of the domain's regions are left for transfers that have matched, and for windows.
std::size_t exposure_limit(const fi_info& info)
{
    const std::size_t regions = info.domain_attr->mr_cnt;
    return regions != 0 ? std::min(regions / 2, max_exposures) : max_exposures;
}

} // namespace

BulkReads::BulkReads(Endpoint& endpoint, PeerHandles& peers)
    : endpoint_(endpoint),
      peers_(peers),
      is_enabled_(endpoint.domain().provider().bulk == plan::BulkMethod::read &&
                  (endpoint.info().caps & FI_RMA) != 0),
      regions_left_(exposure_limit(endpoint.info()))
{
}

// A message may stay unmatched for ever. So all exposures together take no more pinnable memory than they
// leave.
std::optional<Exposure> BulkReads::expose(std::span<const std::byte> memory, OptionalGpu gpu)
{
    const Bytes size = std::ssize(memory);
    if (!is_enabled_ || regions_left_ == 0 || exposed_ + size > endpoint_.domain().pinnable() - size) {
        return std::nullopt;
    }
    std::optional<Registration> registration = endpoint_.try_register(memory, FI_REMOTE_READ, gpu);
    if (!registration) {
        return std::nullopt;
    }
    Region& region = regions_.take(*this);
    region.registration = std::move(registration);
    region.size = size;
    exposed_ += size;
    regions_left_--;
    return Exposure{region.registration->remote, &region};
}

void BulkReads::revoke(const Exposure& exposure)
{
    Region& region = *static_cast<Region*>(exposure.handle);
    region.registration.reset();
    exposed_ -= region.size;
    regions_left_++;
    regions_.release(region);
}

PostResult BulkReads::read(PeerId from, RemoteAddress source, std::span<std::byte> memory, OptionalGpu gpu,
                           void* owner)
{
    if (std::ssize(memory) > endpoint_.domain().pinnable() && reads_in_flight_ != 0) {
        return PostResult::retry; // those reads end with nobody's help, and give their memory back
    }
    if (!is_enabled_) {
        return PostResult::refused;
    }
    auto registration =
        gpu ? endpoint_.try_register(memory, FI_READ, gpu) : try_register_message(endpoint_, memory, FI_READ);
    if (!registration) {
        return PostResult::refused;
    }
    Read& read = reads_.take(*this);
    read.peer = from;
    read.registration = std::move(registration);
    read.size = std::ssize(memory);
    read.owner = owner;
    reads_in_flight_++;
    const ssize_t result =
        fi_read(endpoint_.get(), memory.data(), memory.size(), read.registration->descriptor,
                peers_.handle_of(from), source.address, source.key, read.context());
    if (result != 0) {
        read.release();
    }
    return peers_.accepted(result, "fi_read", from) ? PostResult::posted : PostResult::retry;
}

void BulkReads::Read::on_failed(Listener& listener)
{
    release();
    listener.on_bulk_failed(owner);
}

void BulkReads::Read::release()
{
    registration.reset();
    reads.reads_in_flight_--;
    reads.reads_.release(*this);
}

// The listener is called last, because it may post the next read.
void BulkReads::Read::on_complete(const Completion&, Listener& listener)
{
    release();
    listener.on_bulk_done(owner, size);
}

} // namespace moor::link::ofi

// Cross-memory attach (CMA): the endpoint's single copies between the address spaces of two local peers.
#include "link/shm/endpoint.hpp"

#include <sched.h>
#include <sys/uio.h>

#include <cstring>

namespace moor::link::shm {
namespace {

// A peer whose write takes longer has died, or has been stopped.
constexpr Duration max_write_time = std::chrono::seconds(10);

// `call` is process_vm_readv or process_vm_writev.
bool cma_copy(auto call, pid_t process, std::uint64_t address, std::span<const std::byte> own)
{
    while (!own.empty()) { // one call moves at most 2 GiB
        const iovec local = {const_cast<std::byte*>(own.data()), own.size()};
        const iovec remote = {reinterpret_cast<void*>(address), own.size()};
        const ssize_t moved = call(process, &local, 1, &remote, 1, 0);
        if (moved <= 0) {
            return false;
        }
        address += moved;
        own = own.subspan(moved);
    }
    return true;
}

// Across PID namespaces, the owner's PID may name another process. So check that the process holds the nonce.
bool can_read_nonce(const RankHeader& owner)
{
    std::uint64_t seen = 0;
    const auto address = reinterpret_cast<std::uint64_t>(owner.nonce_address);
    const std::span room = std::as_writable_bytes(std::span(&seen, 1));
    return cma_copy(process_vm_readv, owner.process, address, room) && seen == owner.nonce;
}

} // namespace

bool Endpoint::can_use_cma(int local_rank)
{
    if (cma_access_[local_rank] == CmaAccess::unknown) {
        cma_access_[local_rank] =
            can_read_nonce(segment_.rank_header(local_rank)) ? CmaAccess::allowed : CmaAccess::denied;
    }
    return cma_access_[local_rank] != CmaAccess::denied;
}

bool Endpoint::cma_read(int local_rank, std::uint64_t address, std::span<std::byte> into)
{
    if (local_rank == local_rank_) {
        std::memmove(into.data(), reinterpret_cast<const void*>(address), into.size());
        return true;
    }
    RankHeader& owner = segment_.rank_header(local_rank);

    return can_use_cma(local_rank) && cma_copy(process_vm_readv, owner.process, address, into) &&
           !has_revoked(local_rank);
}

// A read-modify-write, so that a copy cannot be reordered after it.
bool Endpoint::has_revoked(int local_rank)
{
    return segment_.rank_header(local_rank).cma_revoked.fetch_or(0) != 0;
}

bool Endpoint::try_begin_write(int local_rank)
{
    RankHeader& owner = segment_.rank_header(local_rank);
    owner.cma_writers++;
    if (owner.cma_revoked.load() != 0) {
        end_write(local_rank);
        return false;
    }
    return true;
}

void Endpoint::end_write(int local_rank)
{
    segment_.rank_header(local_rank).cma_writers--;
}

bool Endpoint::cma_write(int local_rank, std::uint64_t address, std::span<const std::byte> from)
{
    if (!can_use_cma(local_rank)) {
        return false;
    }
    bool has_written = try_begin_write(local_rank);
    if (has_written) {
        has_written = cma_copy(process_vm_writev, segment_.rank_header(local_rank).process, address, from);
        end_write(local_rank);
    }
    if (!has_written) {
        cma_access_[local_rank] = CmaAccess::read_only;
    }
    return has_written;
}

void Endpoint::open_cma_claim(int local_rank, std::uint64_t number)
{
    segment_.ring(local_rank, local_rank_)
        .cma_claim.store(number, std::memory_order_relaxed); // a packet publishes it
}

bool Endpoint::cancel_cma_claim(int local_rank)
{
    return segment_.ring(local_rank, local_rank_).cma_claim.exchange(0) != 0;
}

bool Endpoint::take_cma_claim(int local_rank, std::uint64_t number)
{
    return can_use_cma(local_rank) && cma_access_[local_rank] == CmaAccess::allowed &&
           segment_.ring(local_rank_, local_rank).cma_claim.compare_exchange_strong(number, 0);
}

void Endpoint::revoke_cma()
{
    own_header_.cma_revoked.store(1);
    const Instant deadline = Clock::now() + max_write_time;
    while (own_header_.cma_writers.load() != 0 && Clock::now() < deadline) {
        sched_yield();
    }
}

} // namespace moor::link::shm

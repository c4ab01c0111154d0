// A port's copies between the memories of two ranks, by cross-memory attach.
#include "link/shm/endpoint.hpp"

#include <sched.h>
#include <sys/uio.h>

#include <cstring>

namespace moor::link::shm {
namespace {

// A writer that takes longer has died, or has been stopped.
constexpr Duration longest_write = std::chrono::seconds(10);

// `call` is process_vm_readv or process_vm_writev.
bool copy_across(auto call, pid_t process, std::uint64_t address, std::span<const std::byte> own)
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

// In another PID namespace the number may mean another process, so look for what only the owner holds.
bool can_read_owner_of(const Mailbox& mailbox)
{
    std::uint64_t seen = 0;
    const auto address = reinterpret_cast<std::uint64_t>(mailbox.proof_address);
    const std::span room = std::as_writable_bytes(std::span(&seen, 1));
    return copy_across(process_vm_readv, mailbox.process, address, room) && seen == mailbox.proof;
}

} // namespace

bool Endpoint::can_use_cma(int place)
{
    if (access_[place] == Access::unknown) {
        access_[place] = can_read_owner_of(segment_.mailbox(place)) ? Access::allowed : Access::denied;
    }
    return access_[place] != Access::denied;
}

bool Endpoint::cma_read(int place, std::uint64_t address, std::span<std::byte> into)
{
    if (place == place_) {
        std::memmove(into.data(), reinterpret_cast<const void*>(address), into.size());
        return true;
    }
    Mailbox& owner = segment_.mailbox(place);

    // A read-modify-write, so that the copy cannot come after it.
    return can_use_cma(place) && copy_across(process_vm_readv, owner.process, address, into) &&
           owner.has_withdrawn.fetch_or(0) == 0;
}

bool Endpoint::cma_write(int place, std::uint64_t address, std::span<const std::byte> from)
{
    if (!can_use_cma(place)) {
        return false;
    }
    Mailbox& owner = segment_.mailbox(place);
    owner.writers++;
    const bool has_written =
        owner.has_withdrawn.load() == 0 && copy_across(process_vm_writev, owner.process, address, from);
    owner.writers--;
    if (!has_written) {
        access_[place] = Access::read_only;
    }
    return has_written;
}

void Endpoint::open_cma_claim(int place, std::uint64_t number)
{
    segment_.ring(place, place_).claim.store(number, std::memory_order_relaxed); // a packet announces it
}

bool Endpoint::cancel_cma_claim(int place)
{
    return segment_.ring(place, place_).claim.exchange(0) != 0;
}

bool Endpoint::take_cma_claim(int place, std::uint64_t number)
{
    return can_use_cma(place) && access_[place] == Access::allowed &&
           segment_.ring(place_, place).claim.compare_exchange_strong(number, 0);
}

void Endpoint::revoke_cma()
{
    mailbox_.has_withdrawn.store(1);
    const Instant deadline = Clock::now() + longest_write;
    while (mailbox_.writers.load() != 0 && Clock::now() < deadline) {
        sched_yield();
    }
}

} // namespace moor::link::shm

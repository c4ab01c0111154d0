// Engine: what it does about a fault, and what it can report about a wait that does not end.
#include "engine/bad_buffers.hpp"
#include "engine/engine.hpp"
#include "engine/network_failure.hpp"

#include <algorithm>

namespace moor::engine {

// One fault may hit thousands of peers, and each check goes through all transfers. A bad buffer that is
// missed fails again.
void Engine::check_buffers()
{
    constexpr int time_share = 10;
    if (const Instant began = Clock::now(); began >= next_buffer_check_) {
        abort_on_bad_buffer(requests_, channel_, hooks_);
        next_buffer_check_ = began + (Clock::now() - began) * time_share;
    }
}

void Engine::on_stalled(const channel::Peer& peer)
{
    check_buffers(); // a provider may silently drop a transfer whose buffer is bad
    hooks_.report_stalled_path(peer.id, peer.stream.has_worked());
}

void Engine::on_fault(const std::exception& fault)
{
    if (dynamic_cast<const memory::DeviceError*>(&fault) != nullptr) {
        hooks_.abort_job(fault.what());
    }
    if (!has_network_failed_) {
        abort_on_bad_buffer(requests_, channel_, hooks_);
    }
    const auto* link_fault = dynamic_cast<const link::Fault*>(&fault);
    if (link_fault != nullptr && !has_network_failed_) {
        hooks_.report_fault(*link_fault);
    }
    if (has_network_failed_) {
        throw_network_failure();
    }
    hooks_.fail_job(fault.what());
}

void Engine::fail_network(std::string reason)
{
    has_network_failed_ = true;
    failure_reason_ = std::move(reason);
    flow_receiver_.forget_paused();
    for (Peer& peer : peers_) {
        peer.credit.revoke(); // so every send polls first, which throws
    }
    channel_.revoke_cma();
}

// Unwinding frees transfers that are still queued. The matcher's queues are the only ones that are ever used
// again, so the matcher is rebuilt.
void Engine::throw_network_failure()
{
    device_rendezvous_.abandon();
    flow_receiver_.discard_all();
    std::destroy_at(&matcher_);
    std::construct_at(&matcher_);
    requests_.forget_all();
    throw NetworkFailure(failure_reason_);
}

std::vector<const Transfer*> Engine::pending_transfers() const
{
    std::vector<const Transfer*> transfers;
    matcher_.for_each_receive(
        [&](const QueueEntry& entry) { transfers.push_back(static_cast<const Transfer*>(&entry)); });
    std::ranges::sort(transfers, std::greater(), &Transfer::order);
    for (const auto& [id, transfer] : requests_.transfers()) {
        transfers.push_back(transfer);
    }
    return transfers;
}

} // namespace moor::engine

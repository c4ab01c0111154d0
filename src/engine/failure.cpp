// What the engine does about a fault, and what it can tell of a wait that does not end.
#include "engine/engine.hpp"
#include "engine/network_failure.hpp"

namespace moor::engine {

void Engine::on_fault(const std::exception& fault)
{
    if (!is_severed_) {
        check_buffers();
    }
    if (const auto* of_link = dynamic_cast<const link::Fault*>(&fault); of_link != nullptr && !is_severed_) {
        surroundings_.report_fault(*of_link);
    }
    if (is_severed_) {
        throw_severance();
    }
    surroundings_.fail_job(fault.what());
}

void Engine::fail_network(std::string reason)
{
    is_severed_ = true;
    severance_ = std::move(reason);
    paused_.clear();
    channel_.withdraw();
}

// The exception frees transfers that are still queued. No queue is ever looked at again but the matcher's,
// which therefore starts afresh.
void Engine::throw_severance()
{
    discard_all();
    std::destroy_at(&matcher_);
    std::construct_at(&matcher_);
    tickets_.clear();
    throw NetworkFailure(severance_);
}

std::vector<const Transfer*> Engine::pending_transfers() const
{
    std::vector<const Transfer*> transfers;
    matcher_.for_each_receive(
        [&](const QueueEntry& entry) { transfers.push_back(static_cast<const Transfer*>(&entry)); });
    std::ranges::sort(transfers, std::greater(), &Transfer::order);
    for (const auto& [ticket, transfer] : tickets_) {
        transfers.push_back(transfer);
    }
    return transfers;
}

} // namespace moor::engine

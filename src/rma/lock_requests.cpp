#include "rma/lock_requests.hpp"

#include "rma/protocol.hpp"

#include <vector>

namespace moor::rma {

// Requests are left only after a network failure.
LockRequests::~LockRequests()
{
    while (!early_bytes_.empty()) {
        remove(early_bytes_.begin()->first);
    }
}

void LockRequests::add(Rank target)
{
    early_bytes_[target] = 0;
    by_thread_[std::this_thread::get_id()] = {this, target};
}

void LockRequests::remove(Rank target)
{
    early_bytes_.erase(target);
    std::erase_if(by_thread_, [&](const auto& entry) {
        return entry.second.owner == this && entry.second.target == target;
    });
}

bool LockRequests::admits(Rank target, Bytes size)
{
    if (!is_pending(target)) {
        return true;
    }
    Bytes& sent = early_bytes_[target];
    if (sent + size > protocol::max_early_bytes) {
        return false;
    }
    sent += size;
    return true;
}

void LockRequests::wait_for(Rank target)
{
    engine_.wait_until([&] { return !is_pending(target); });
}

// Other threads may add requests meanwhile, which are not waited for.
void LockRequests::wait_for_all()
{
    std::vector<Rank> targets;
    targets.reserve(early_bytes_.size());
    for (const auto& [target, sent] : early_bytes_) {
        targets.push_back(target);
    }
    for (const Rank target : targets) {
        wait_for(target);
    }
}

void LockRequests::wait_unless(const LockRequests* owner, Rank target)
{
    const std::thread::id thread = std::this_thread::get_id();
    const auto found = by_thread_.find(thread);
    if (found != by_thread_.end() && (found->second.owner != owner || found->second.target != target)) {
        found->second.owner->engine_.wait_until([&] { return !by_thread_.contains(thread); });
    }
}

} // namespace moor::rma

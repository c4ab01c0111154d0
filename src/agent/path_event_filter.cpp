#include "agent/path_event_filter.hpp"

namespace moor::agent {

bool PathEventFilter::passes(const rpc::PathEvent& event, Instant now)
{
    const auto [entry, is_first] = allowances_.try_emplace(event.outcome);
    Allowance& allowance = entry->second;
    if (is_first || now - allowance.renewed_at >= std::chrono::seconds(1)) {
        allowance = {now, max_per_second};
        std::erase_if(passed_at_, [&](const auto& passed) { return now - passed.second >= repeat_interval; });
    }
    const Key key = {event.port, event.peer_port, event.cause, event.outcome};
    if (allowance.left == 0 || !passed_at_.try_emplace(key, now).second) {
        return false;
    }
    allowance.left--;
    return true;
}

} // namespace moor::agent

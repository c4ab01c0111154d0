#include "channel/job_table.hpp"

#include <algorithm>

namespace moor::channel {

std::optional<PeerId> JobTable::Entry::peer(Rank rank) const
{
    if (rank < 0 || rank >= job.size) {
        return std::nullopt;
    }
    return PeerId(first + rank);
}

const JobTable::Entry& JobTable::entry_of(PeerId peer) const
{
    const auto starts_before = [peer](const Entry& entry) { return PeerId(entry.first) <= peer; };
    return *std::prev(std::partition_point(entries_.begin(), entries_.end(), starts_before));
}

ProcessName JobTable::name_of(PeerId peer) const
{
    const Entry& entry = entry_of(peer);
    return {entry.job.id, static_cast<Rank>(static_cast<std::uint32_t>(peer) - entry.first)};
}

std::optional<PeerId> JobTable::find(const ProcessName& name) const
{
    for (const Entry& entry : entries_) {
        if (entry.job.id == name.job) {
            return entry.peer(name.rank);
        }
    }
    return std::nullopt;
}

std::optional<PeerId> JobTable::find_sender(std::uint64_t token, Rank rank) const
{
    for (const Entry& entry : entries_) {
        if (entry.job.token == token) {
            return entry.peer(rank);
        }
    }
    return std::nullopt;
}

} // namespace moor::channel

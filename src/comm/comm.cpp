#include "comm/comm.hpp"

#include "engine/engine.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

namespace moor::comm {
namespace {

// All members read the same lists from shared memory, or else each finds one that is not its neighbour.
bool has_few_cpus(const channel::Channel& channel, const Group& group)
{
    static_assert(link::shm::CpuList::longest >= 8 * sizeof(Rank)); // so a list that was cut is enough
    const std::size_t enough = std::bit_width(static_cast<unsigned>(group.size()));
    std::set<std::uint16_t> all;
    for (Rank rank = 0; rank < group.size(); rank++) {
        const std::span<const std::uint16_t> own = channel.cpus_of(group.peer(rank));
        all.insert(own.begin(), own.end());
        if (own.empty() || all.size() >= enough) {
            return false;
        }
    }
    return true;
}

} // namespace

Rank NodeMap::node_at(Rank position) const
{
    return static_cast<Rank>(std::upper_bound(starts.begin(), starts.end(), position) - starts.begin()) - 1;
}

Comm::Comm(engine::Engine& engine, engine::Context context, Ref<const Group> local, Ref<const Group> remote,
           bool reproducible)
    : context_(context),
      remote_(remote ? std::move(remote) : local),
      rank_(local->rank_of(engine.self()).value()),
      size_(local->size()),
      local_(std::move(local)),
      engine_(&engine),
      is_reproducible_(reproducible)
{
}

Comm Comm::duplicate(engine::Context context) const
{
    node_map();
    Comm copy = *this;
    copy.context_ = context;
    copy.started_ = 0;
    copy.created_ = 0;
    copy.cpus_ = Cpus::unknown;
    return copy;
}

bool Comm::is_low_group() const
{
    const ProcessName ours = engine_->jobs().name_of(local_->peer(0));
    const ProcessName theirs = engine_->jobs().name_of(remote_->peer(0));
    return std::pair(ours.job, ours.rank) < std::pair(theirs.job, theirs.rank);
}

bool Comm::is_oversubscribed()
{
    if (cpus_ == Cpus::unknown) {
        cpus_ = Cpus::published;
    } else if (cpus_ == Cpus::published) {
        cpus_ = has_few_cpus(engine_->channel(), *local_) ? Cpus::few : Cpus::enough;
    }
    return cpus_ == Cpus::few;
}

void Comm::find_nodes() const
{
    std::unordered_map<NodeId, Rank> numbers;
    std::vector<Rank> node_of(size_);
    for (Rank rank = 0; rank < size_; rank++) {
        const NodeId node = engine_->node_of(local_->peer(rank));
        node_of[rank] = numbers.try_emplace(node, static_cast<Rank>(numbers.size())).first->second;
    }
    knows_nodes_ = true;
    if (numbers.size() == 1 || std::ssize(numbers) == size_) {
        return;
    }

    const Ref<NodeMap> nodes = make_ref<NodeMap>();
    nodes->starts.resize(numbers.size() + 1);
    for (const Rank node : node_of) {
        nodes->starts[node + 1]++;
    }
    nodes->widest = *std::max_element(nodes->starts.begin(), nodes->starts.end());
    std::partial_sum(nodes->starts.begin(), nodes->starts.end(), nodes->starts.begin());

    std::vector<Rank> next_position = nodes->starts;
    nodes->ranks.resize(size_);
    nodes->positions.resize(size_);
    for (Rank rank = 0; rank < size_; rank++) {
        const Rank position = next_position[node_of[rank]]++;
        if (position == nodes->starts[node_of[rank]]) {
            nodes->leaders.push_back(rank);
        }
        nodes->ranks[position] = rank;
        nodes->positions[rank] = position;
        nodes->is_in_order &= position == rank;
    }
    nodes->own = node_of[rank_];
    nodes_ = nodes;
}

} // namespace moor::comm

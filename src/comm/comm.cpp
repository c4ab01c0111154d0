#include "comm/comm.hpp"

#include "engine/engine.hpp"

#include <bit>
#include <set>
#include <unordered_map>

namespace moor::comm {
namespace {

// All members get the same answer. Either they all read the same CPU lists from shared memory, or each of
// them finds a member that is not a local peer, whose list is empty.
bool has_few_cpus(const engine::Engine& engine, const Group& group)
{
    static_assert(engine::Engine::max_listed_cpus >= 8 * sizeof(Rank)); // a truncated list has enough
    const std::size_t enough = std::bit_width(static_cast<unsigned>(group.size()));
    std::set<std::uint16_t> all;
    for (Rank rank = 0; rank < group.size(); rank++) {
        const std::span<const std::uint16_t> own = engine.cpus_of(group.peer(rank));
        all.insert(own.begin(), own.end());
        if (own.empty() || all.size() >= enough) {
            return false;
        }
    }
    return true;
}

} // namespace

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
    copy.tags_used_ = 0;
    copy.persistent_tags_used_ = 0;
    copy.cpu_state_ = CpuState::unknown;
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
    if (cpu_state_ == CpuState::unknown) {
        cpu_state_ = CpuState::published;
    } else if (cpu_state_ == CpuState::published) {
        cpu_state_ = has_few_cpus(*engine_, *local_) ? CpuState::few : CpuState::enough;
    }
    return cpu_state_ == CpuState::few;
}

void Comm::build_node_map() const
{
    std::unordered_map<NodeId, Rank> numbers;
    std::vector<Rank> node_of(size_);
    for (Rank rank = 0; rank < size_; rank++) {
        const NodeId node = engine_->node_of(local_->peer(rank));
        node_of[rank] = numbers.try_emplace(node, static_cast<Rank>(numbers.size())).first->second;
    }
    has_built_node_map_ = true;
    const auto node_count = static_cast<Rank>(numbers.size());
    if (node_count != 1 && node_count != size_) {
        node_map_ = make_ref<NodeMap>(node_of, node_count, rank_);
    }
}

} // namespace moor::comm

#include "testsuite/unit/support/cluster.hpp"

#include "testsuite/unit/unit.hpp"

namespace moor::unit {
namespace {

// Far more than the worst network model can delay or refuse anything for.
constexpr int steps_until_idle = 200;

} // namespace

Cluster::Cluster(std::vector<int> nodes, const NetworkModel& model, const engine::Tuning& tuning,
                 const LinkMaker& make_link)
    : nodes_(std::move(nodes)), network_(size(), model), engines_(size())
{
    std::map<int, std::vector<Rank>> ranks_of;
    for (Rank rank = 0; rank < size(); rank++) {
        ranks_of[nodes_[rank]].push_back(rank);
    }
    for (const auto& [node, ranks] : ranks_of) {
        const os::Descriptor memory =
            os::create_memfd(link::shm::segment_size(static_cast<int>(ranks.size())));
        for (const Rank rank : ranks) {
            channel::Setup setup = {
                {JobId(0x10b1d), token, size()}, rank, ranks, os::Mapping::shared(memory), {}};
            if (ranks_of.size() > 1) {
                setup.first_rail = make_link ? make_link(rank) : network_.link_for(rank);
            }
            engines_[rank] =
                std::make_unique<engine::Engine>(std::move(setup), static_cast<RuntimeHooks&>(*this), tuning);
        }
    }
}

bool Cluster::step()
{
    network_.next_round();
    bool any = false;
    for (const auto& engine : engines_) {
        any |= engine->progress();
    }
    return any;
}

void Cluster::run_until(const std::function<bool()>& is_done)
{
    for (int idle = 0; !is_done(); idle = step() ? 0 : idle + 1) {
        if (idle == steps_until_idle) {
            ck_abort_msg("the cluster is deadlocked");
        }
    }
}

void Cluster::run_until_quiet()
{
    for (int idle = 0; idle < steps_until_idle; idle = step() ? 0 : idle + 1) {
    }
}

void Cluster::fail_job(std::string_view reason)
{
    throw Error(std::string(reason));
}

} // namespace moor::unit

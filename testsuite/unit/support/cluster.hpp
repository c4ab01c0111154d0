// Many engines in one thread: real shared memory within a node, and a simulated network between nodes.
#pragma once

#include "engine/engine.hpp"
#include "testsuite/unit/support/simulated_link.hpp"

#include <functional>

namespace moor::unit {

// Never call an engine's own waits here, since they would not move the others: use `run_until`.
class Cluster final : private engine::RuntimeHooks {
public:
    static constexpr std::uint64_t token = 0x70c3e2;

    using LinkMaker = std::function<std::unique_ptr<link::Link>(Rank)>;

    // `nodes[rank]` is that rank's node. `make_link` puts another network in the simulated one's place.
    explicit Cluster(std::vector<int> nodes, const NetworkModel& model = {},
                     const engine::Tuning& tuning = {}, const LinkMaker& make_link = {});

    Rank size() const { return static_cast<Rank>(nodes_.size()); }
    engine::Engine& operator[](Rank rank) { return *engines_[rank]; }
    SimulatedNetwork& network() { return network_; }

    // Polls every engine once, and tells whether anything happened.
    bool step();

    // Fails the test if all the engines become idle first.
    void run_until(const std::function<bool()>& is_done);
    void run_until_quiet();

    std::vector<PeerId> stalled_peers;

private:
    NodeId node_of(PeerId peer) const override { return NodeId(nodes_[static_cast<Rank>(peer)]); }
    void report_stalled_path(PeerId peer, bool) override { stalled_peers.push_back(peer); }
    void check_alive() override {}
    [[noreturn]] void fail_job(std::string_view reason) override;

    std::vector<int> nodes_;
    SimulatedNetwork network_;
    std::vector<std::unique_ptr<engine::Engine>> engines_;
};

} // namespace moor::unit

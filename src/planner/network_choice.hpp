// The state machine that chooses a job's network: it proposes candidates, best first, until one passes the
// probes of all nodes. It does no I/O. The hub drives it like this:
//
//     NetworkChoice choice(job);
//     while (choice.state() == NetworkChoice::State::probing) {
//         // Each node opens provider() on its nics(), and probes its paths_from() within probe_timeout().
//         choice.count_votes(votes);
//     }
//
// If the state is then `proved`, the hub distributes plan(). diagnose/probe_failure.hpp has the messages for
// a fallback and for a failure.
#pragma once

#include "plan/plan.hpp"
#include "planner/candidates.hpp"
#include "util/clock.hpp"

#include <map>

namespace moor::planner {

class NetworkChoice {
public:
    enum class State { probing, proved, failed };

    // The outcome of a candidate that was probed, or that was skipped because another's failure rules it out.
    struct Outcome {
        std::optional<std::size_t> round; // index into job().rounds
        bool tried = false;

        // Only paths from one of its subnets to another failed. That is not a fault, since rails may be
        // separate by design.
        bool only_cross_subnet_failed = false;
    };

    // If the job already has rounds, as one from a report does, they are replayed for as long as they match
    // the proposals. A job that uses no network is proved at once, with no provider and no NICs.
    explicit NetworkChoice(plan::Job job);

    State state() const { return state_; }

    // These describe the candidate that is being proposed, or that was proved.
    const std::string& provider() const;
    bool opaque() const;
    std::vector<plan::Nic> nics(NodeId node) const;

    // The paths that a node must probe: from each of its NICs to at most two other nodes. The nodes form a
    // ring, so every node is also a target.
    std::vector<plan::Path> paths_from(NodeId node) const;
    std::vector<plan::Path> paths_from(const Candidate& candidate, NodeId node) const;

    // How long the probes may take. It shrinks as rounds time out, so that a job with no working network ends
    // soon. Rounds of other providers do not shorten TCP's.
    Duration probe_timeout() const;

    // Ends the round. A node with no vote counts as a yes. If any trial endpoint failed, the caller may skip
    // the probes. Throws an Error for a vote that does not fit the proposal.
    void count_votes(std::vector<plan::Vote> votes);

    // Takes what the nodes have found about GPU memory on the current candidate. `count_votes` does this for
    // a round that passes, so only a trial that no probe follows needs it.
    void note_gpu_path(std::span<const plan::Vote> votes);

    // The job's is the least of all nodes that have a GPU.
    plan::GpuPath gpu_path() const { return gpu_path_; }
    plan::GpuPath gpu_path(NodeId node) const;

    // The job's rails, once the state is `proved`. Rail 0 is the current candidate.
    const plan::Rails& rails() const { return rails_; }
    const Candidate& rail(std::size_t number) const;
    std::size_t nic_count(std::size_t number, NodeId node) const;

    // Whether that secondary rail had a link down or failed a probe, so that it is in the plan only in case
    // it comes to work.
    bool was_dead_at_start(std::size_t number) const;

    // The image for a plan::Plan. Throws an Error unless the state is `proved`.
    Encoded plan() const;

    void add_phase(std::string name, Duration time);

    const plan::Job& job() const { return job_; }
    bool is_ranked() const { return job_.uses_network() && !job_.has_errors(); }
    const Ranking& ranking() const { return ranking_; } // empty unless is_ranked()
    const Candidate* current() const;                   // null if failed, or if the job uses no network
    const Outcome& outcome_of(const Candidate& candidate) const;
    const Network& network_of(const Candidate& candidate) const
    {
        return ranking_.networks[candidate.network];
    }
    std::vector<plan::Nic> nics(const Candidate& candidate, NodeId node) const;
    const plan::Interface& interface_at(const Candidate& candidate, NodeId node, std::uint8_t nic) const;
    plan::NodePlan node_plan(NodeId node) const;

    // Whether the path leaves its source's subnet, although the target node has another NIC in that subnet.
    // If the candidate is opaque and no subnet pairs the NICs, their positions do.
    bool crosses_subnets(const plan::Path& path) const;

    // Throws an Error unless both ends are NICs of the current network.
    void check(const plan::Path& path) const;

private:
    void advance();
    void try_same_nics();

    // In standby_rails.cpp.
    void choose_rails();
    bool fits_beside_rails(const Candidate& candidate) const;
    bool may_come_to_work(const Candidate& candidate) const;
    plan::Rails::Secondary role_of(std::size_t index) const;

    bool only_crossings_failed(const std::vector<plan::Vote>& votes) const;
    std::optional<std::size_t> round_that_rules_out(const Candidate& candidate) const;

    plan::Job job_;
    Ranking ranking_;
    State state_ = State::probing;
    std::size_t current_ = 0;
    std::vector<Outcome> outcomes_;  // by candidate
    std::vector<std::size_t> tried_; // the index of each round's candidate
    plan::Rails rails_;
    std::vector<std::size_t> secondary_; // the index of each secondary rail's candidate
    plan::GpuPath gpu_path_ = plan::GpuPath::no_gpu;
    std::map<NodeId, plan::GpuPath> gpu_nodes_;
};

} // namespace moor::planner

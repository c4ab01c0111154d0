// The hub's side of choosing: which candidate to try next, given the votes so far.
//
//     Choice choice(job);
//     while (choice.state() == Choice::State::probing) {
//         // Each node opens provider() on its lanes(), then probes its paths_from() for patience().
//         choice.count(votes);
//     }
//     // Proved: print warning(choice) unless it is empty, and hand out plan(). Failed: print
//     failure(choice).
#pragma once

#include "plan/plan.hpp"
#include "planner/candidates.hpp"
#include "util/clock.hpp"

namespace moor::planner {

class NetworkChoice {
public:
    enum class State { probing, proved, failed };

    // What became of a candidate that was tried, or that was passed over because of one that was.
    struct Outcome {
        std::optional<std::size_t> round; // of job().rounds
        bool tried = false;

        // Only paths between its subnets failed. Rails that are separate by design are no fault.
        bool only_cross_subnet_failed = false;
    };

    // The job's rounds, if it has any, are counted again for as long as they match what is proposed.
    // A job that uses no network is proved at once, with no provider and no lanes.
    explicit NetworkChoice(plan::Job job);

    State state() const { return state_; }

    // The proposal, or the network that was proved.
    const std::string& provider() const;
    bool opaque() const;
    std::vector<plan::Nic> nics(NodeId node) const;

    // To at most two other nodes, from every lane. The nodes form a ring, so every node is also probed.
    std::vector<plan::Path> paths_from(NodeId node) const;
    std::vector<plan::Path> paths_from(const Candidate& candidate, NodeId node) const;

    // How long the probes may take. It shrinks as rounds time out, so that a hopeless job ends soon.
    Duration probe_timeout() const;

    // Ends the round. Nodes that are left out count as a yes. If any trial fails, there is no need to
    // probe. Throws an Error for a vote that does not fit the proposal.
    void count_votes(std::vector<plan::Vote> votes);

    // Once proved. Rail 0 is the current candidate.
    const plan::Rails& rails() const { return rails_; }
    const Candidate& rail(std::size_t number) const;

    // The image for a Plan, once proved.
    Encoded plan() const;

    void add_phase(std::string name, Duration time);

    const plan::Job& job() const { return job_; }
    const Ranking& ranking() const { return ranking_; }
    const Candidate* current() const; // null if failed, or if the job uses no network
    const Outcome& outcome_of(const Candidate& candidate) const;
    const Network& network_of(const Candidate& candidate) const
    {
        return ranking_.networks[candidate.network];
    }
    std::vector<plan::Nic> nics(const Candidate& candidate, NodeId node) const; // unless it is flawed
    plan::NodePlan node_plan(NodeId node) const;

    // Whether the far node has another lane in the subnet of the near one.
    bool crosses_subnets(const plan::Path& path) const;

    // Throws an Error unless both ends are lanes of the current network.
    void check(const plan::Path& path) const;

private:
    void advance();
    void choose_rails(); // spares.cpp
    bool only_crossings_failed(const std::vector<plan::Vote>& votes) const;
    std::optional<std::size_t> round_against(const Candidate& candidate) const;

    plan::Job job_;
    Ranking ranking_;
    State state_ = State::probing;
    std::size_t current_ = 0;
    std::vector<Outcome> outcomes_;  // by candidate
    std::vector<std::size_t> tried_; // the candidate of each round
    plan::Rails rails_;
    std::vector<std::size_t> secondary_; // the candidate of each
};

} // namespace moor::planner

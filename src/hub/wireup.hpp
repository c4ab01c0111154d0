// The start-up of one run, from the nodes' descriptions to the plan and the ranks' addresses.
//
//   From every agent   Then the hub
//   NodeDescription    ranks the networks
//   (a ProbeRound)     tries the next network; or broadcasts CommitPlan; or ends the job, if none is left
//   PublishAddresses   makes the address table
//
// It reads the clock only to time these phases for the explanation.
#pragma once

#include "hub/actions.hpp"
#include "hub/probe_round.hpp"
#include "hub/proved_network.hpp"
#include "rpc/messages.hpp"

#include <optional>

namespace moor::hub {

class Wireup {
public:
    // `agent_wait` is how long the first rank has waited for all agents to reach the hub.
    Wireup(const JobLayout& layout, Duration agent_wait, Actions& actions);
    Wireup(const Wireup&) = delete;

    // False for a message that is not part of start-up.
    bool receive(NodeId node, const rpc::Frame& frame);

    // Timer::Kind::probe_round has expired before the network was proved.
    void on_timer() { round_->on_timer(); }

    // Set once the plan has been sent. Never set for a job that uses no network.
    const std::optional<ProvedNetwork>& network() const { return network_; }

    // Known once the first node has described itself.
    const slurm::StepIdentity& step() const { return step_; }

    // Gives the AddressTable message once, when all agents have published their ranks' addresses.
    std::optional<rpc::Packet> take_address_table() { return std::exchange(address_table_, std::nullopt); }

private:
    void on_description(NodeId node, rpc::NodeDescription description);
    void rank_networks();
    void advance();
    void start_round();
    void on_addresses(rpc::PublishAddresses published);
    void end_phase(std::string name);
    void explain();

    const JobLayout& layout_;
    Actions& actions_;

    plan::Job job_; // until the choice takes it
    std::size_t descriptions_ = 0;
    Duration link_timeout_ = {};
    slurm::StepIdentity step_;
    plan::SharedSettings settings_; // of the first description to arrive

    std::optional<planner::NetworkChoice> choice_;
    std::optional<ProbeRound> round_;
    int next_round_id_ = 1;
    std::optional<ProvedNetwork> network_;

    std::vector<rpc::RankAddress> addresses_;
    std::size_t publishers_ = 0;
    std::optional<rpc::Packet> address_table_;

    Instant phase_began_ = Clock::now();
};

} // namespace moor::hub

// One test of a network: the nodes open trial endpoints, probe some paths, and vote.
//
//   hub -> agent    agent -> hub      once all nodes have answered
//   OpenEndpoints   EndpointsOpened   probe; or finish, if an endpoint failed
//   ProbeRequest    ProbeResult       the second wave, if there is one and no endpoint failed; or finish
//
// A provider may answer over a connection that the other side made, which would hide a firewall that blocks
// one direction. So a pair of nodes is probed in one direction at a time, in two waves with fresh endpoints.
#pragma once

#include "hub/actions.hpp"
#include "hub/job_layout.hpp"
#include "rpc/messages.hpp"

#include <map>
#include <optional>

namespace moor::hub {

class ProbeRound {
public:
    // Each wave has its own round id in the messages.
    static constexpr int ids_per_round = 2;

    struct Spec {
        std::string provider;
        std::map<NodeId, std::vector<plan::Nic>> nics = {}; // the nodes that take part, and what each opens
        std::vector<plan::Path> paths = {};                 // whose NIC numbers are positions in `nics`
        Duration timeout = {};
        bool keeps_retrying = false; // see rpc::ProbeRequest
        int first_id = 0;
        Duration ack_timeout = {}; // for the agents' connections during the round; zero for TCP's default
    };

    // Starts the round.
    ProbeRound(const JobLayout& layout, Spec spec, Actions& actions);

    // Takes an EndpointsOpened or a ProbeResult, and ignores one from another wave.
    void receive(NodeId node, const rpc::Frame& frame);

    // Timer::Kind::probe_round has expired. The round warns, and goes on waiting.
    void on_timer();

    const Spec& spec() const { return spec_; }
    bool is_finished() const { return is_finished_; }

    // One for each node that took part, in the order of their ids.
    std::vector<plan::Vote> votes() const;

    // Whether an endpoint failed to open because its interface is down, or has lost its address.
    bool found_link_down() const { return found_link_down_; }

private:
    struct Participant {
        plan::Vote vote;
        std::vector<plan::FabricAddress> addresses = {};
        bool is_awaited = false;
    };

    void open_endpoints();
    void on_endpoints_opened(NodeId node, rpc::EndpointsOpened opened);
    void send_probes();
    void on_probe_result(NodeId node, rpc::ProbeResult result);
    void await_all(Duration timeout);
    bool was_last_to_answer(Participant& participant);
    void finish();

    const JobLayout& layout_;
    Spec spec_;
    Actions& actions_;
    std::map<NodeId, Participant> participants_;
    std::vector<plan::Path> this_wave_;
    std::vector<plan::Path> next_wave_;
    int round_id_;
    std::size_t awaited_ = 0;
    Duration cpu_wait_ = {}; // of the prober on the busiest node
    bool found_link_down_ = false;
    bool trial_failed_ = false;
    bool probe_failed_ = false;
    bool is_finished_ = false;
};

} // namespace moor::hub

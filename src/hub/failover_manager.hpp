// Failover, for a job with several rails or NICs. This class proves the secondary rails, moves the job off
// NIC ports that fail, and takes those back once they have worked for a while. If no route is left, the job
// stays where it is, and the HealthMonitor ends it at MOOR_LINK_TIMEOUT.
//
// Each change of routing, and each reconnection, is a new generation:
//
//   hub -> agents     agent -> hub   then
//   HaltRails         HaltRails      the ranks no longer touch their links; the hub waits up to 500 ms
//   BeginGeneration                  the ranks close all endpoints, and open those of the new routing
#pragma once

#include "hub/actions.hpp"
#include "hub/disabled_ports.hpp"
#include "hub/failover_log.hpp"
#include "hub/failover_text.hpp"
#include "hub/health_monitor.hpp"
#include "hub/probe_scheduler.hpp"
#include "hub/proved_network.hpp"
#include "rpc/failover_messages.hpp"

#include <optional>
#include <set>

namespace moor::hub {

class FailoverManager {
public:
    // Starts to probe the secondary rails.
    FailoverManager(const ProvedNetwork& network, HealthMonitor& health, ProbeScheduler& scheduler,
                    Actions& actions);
    FailoverManager(const FailoverManager&) = delete;

    // Once the active rails have been probed, this begins generation 0 and broadcasts the address table,
    // which lets the ranks return from MPI_Init.
    void start(const rpc::Packet& address_table);

    // Messages from agents.
    void on_path_suspect(const rpc::PathSuspect& suspect, Instant now);
    void on_rail_error(rpc::RailError error);
    void on_halted(NodeId node, std::uint32_t generation);
    void freeze_rails() { is_frozen_ = true; }

    // Results from the HealthMonitor and the ProbeScheduler.
    void on_outage_began(const diagnose::Outage& outage);
    void on_outage_ended(const diagnose::Outage& outage);
    void on_probe_outcome(const ProbeOutcome& outcome, Instant now);

    void on_timer(const Timer& timer);

    // Whether the job has left that port, or may be about to.
    bool is_survivable(const diagnose::Outage& outage) const;

    // While all ranks have finalized. The caller cancels the scheduler's rounds when it pauses this class.
    void pause();
    void resume();

private:
    using Ports = DisabledPorts::Ports;

    void prove_secondary_rails();
    void on_secondary_rail_probed(const ProbeOutcome& outcome);
    void start_if_ready();

    void on_redundant_paths_probed(const ProbeOutcome& outcome, Instant now);
    void act_on_rail_error(const rpc::RailError& error);
    void probe_repaired_ports();

    void schedule_reroute();
    void reroute();
    std::optional<plan::Routing> route_avoiding(const Ports& ports) const;
    bool can_do_without(Ports ports) const;
    void halt();
    void begin_generation();
    bool is_in_use(const plan::NicPort& port) const;
    std::vector<plan::PortPair> port_pairs_between(plan::Location from, plan::Location to) const;

    void announce_changes(bool has_moved);
    void announce(const std::string& line);

    const JobLayout& layout_;
    const planner::NetworkChoice& choice_;
    Duration link_timeout_;
    HealthMonitor& health_;
    ProbeScheduler& scheduler_;
    Actions& actions_;
    FailoverText text_;
    FailoverLog log_;
    DisabledPorts disabled_;

    plan::Bits proved_rails_ = 1;
    plan::Bits rails_being_proved_ = 0;
    std::optional<rpc::Packet> address_table_; // from `start` until it is sent
    bool is_running_ = false;
    bool is_frozen_ = false; // the job has connected to another, and must keep its endpoints

    std::set<plan::PortPair> failed_once_; // redundant paths
    bool is_reroute_scheduled_ = false;

    rpc::BeginGeneration generation_;
    std::set<NodeId> not_yet_halted_;

    std::optional<rpc::RailError> rail_error_; // the first of the latest generation that had one
    Duration reconnect_backoff_ = {};
};

} // namespace moor::hub

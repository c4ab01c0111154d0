// The hub's part in failover, for a job with several rails or NICs. Pairs of ranks repair their own paths,
// and never wait for it. This class disables the NIC ports that outages and the ranks' reports show to be at
// fault, takes them back once they have worked for a while, and sends each change as a RailAdvice. If no
// route is left, the advice stays as it is, and the HealthMonitor ends the job at MOOR_LINK_TIMEOUT.
#pragma once

#include "hub/actions.hpp"
#include "hub/disabled_ports.hpp"
#include "hub/failover_log.hpp"
#include "hub/failover_text.hpp"
#include "hub/health_monitor.hpp"
#include "hub/path_reporter.hpp"
#include "hub/probe_scheduler.hpp"
#include "hub/proved_network.hpp"
#include "hub/rail_prover.hpp"

#include <map>
#include <optional>

namespace moor::hub {

class FailoverManager {
public:
    // Starts to probe the secondary rails.
    FailoverManager(const ProvedNetwork& network, HealthMonitor& health, ProbeScheduler& scheduler,
                    PathReporter& reporter, Actions& actions);
    FailoverManager(const FailoverManager&) = delete;

    // Once the active rails have been probed, this broadcasts the first advice and then the address table,
    // which lets the ranks return from MPI_Init.
    void start(const rpc::Packet& address_table);

    // Messages from agents.
    void on_path_suspect(const rpc::PathSuspect& suspect, Instant now);
    void take_faults_of_unproved_rails(NodeId node, rpc::HealthReport& report);

    // Results from the HealthMonitor and the ProbeScheduler.
    void on_outage_began(const diagnose::Outage& outage);
    void on_outage_ended(const diagnose::Outage& outage);
    void on_probe_outcome(const ProbeOutcome& outcome);

    // Before the PathReporter reports. Disables the ports that its paths point to, and takes out the paths
    // that a disabled port explains.
    void locate_path_faults();

    void on_timer(const Timer& timer);

    // Whether the job has a way round that outage, or may be about to.
    bool is_survivable(const diagnose::Outage& outage) const;

    // While all ranks have finalized. The caller cancels the scheduler's rounds when it pauses this class.
    void pause();
    void resume();

private:
    using Ports = DisabledPorts::Ports;

    void start_if_ready();
    void on_silent_paths_probed(const ProbeOutcome& outcome);

    void disable_for(const std::vector<PathFault>& faults);
    std::vector<PathFault> guess_nics(PathReporter::Outcome outcome);
    bool is_suspected(const plan::NicPort& port) const;
    bool has_other_nic(const plan::NicPort& port) const;
    void forget_explained_paths();

    void schedule_reroute();
    void reroute_if_scheduled();
    void reroute();
    void advise(plan::Routing advice);
    std::optional<plan::Routing> route_avoiding(const Ports& ports) const;
    bool has_way_round(const plan::PortPair& path, plan::Bits rails) const;
    bool is_in_use(const plan::NicPort& port) const;
    std::vector<plan::PortPair> port_pairs_between(plan::Location from, plan::Location to) const;
    void announce_changes(bool has_moved);

    const JobLayout& layout_;
    const planner::NetworkChoice& choice_;
    HealthMonitor& health_;
    ProbeScheduler& scheduler_;
    PathReporter& reporter_;
    Actions& actions_;
    FailoverText text_;
    FailoverLog log_;
    DisabledPorts disabled_;
    RailProver prover_;
    std::map<plan::NicPort, Duration>
        suspected_at_; // ports that ranks' reports point to, and that are not disabled

    std::optional<rpc::Packet> address_table_; // from `start` until it is sent
    bool is_running_ = false;
    bool is_reroute_scheduled_ = false;
    bool have_ranks_moved_ = false; // off a port that is about to be announced

    plan::Routing advice_;  // the latest that was sent
    plan::Routing routing_; // only the rails that the job needs if the ranks follow it
};

} // namespace moor::hub

// Connects the state machines that look after the network of a running job, and gives each its events.
//
//   FailoverManager   only if the job can fail over; calls the other three
//   PathReporter      calls the HealthMonitor
//   ProbeScheduler    calls the HealthMonitor
//   HealthMonitor     calls none
//
// Calls go only down this list. What a lower machine finds is a return value, which this class passes up.
#pragma once

#include "hub/actions.hpp"
#include "hub/failover_manager.hpp"
#include "hub/health_monitor.hpp"
#include "hub/path_reporter.hpp"
#include "hub/probe_scheduler.hpp"
#include "hub/proved_network.hpp"

#include <optional>

namespace moor::hub {

class NetworkMonitors {
public:
    // `network` must outlive this object.
    NetworkMonitors(const ProvedNetwork& network, Actions& actions, Instant now);
    NetworkMonitors(const NetworkMonitors&) = delete;

    // Broadcasts the address table, which lets the ranks return from MPI_Init, once the active rails are
    // proved.
    void release_ranks(const rpc::Packet& address_table);

    // Ignores a message that is not about the network.
    void receive(NodeId node, const rpc::Frame& frame, Instant now);
    void on_timer(const Timer& timer, const IsUnreachable& is_unreachable);

    // No fault counts while all ranks have finalized, or while the job is ending for another reason. What
    // is known by then is reported at once.
    void pause();
    void resume();

    bool has_outage() const { return health_.has_outage(); }
    const std::string& probe_obstacle() const { return scheduler_.obstacle(); }

    // The provider, the network and the health events. The caller fills in the rest.
    rpc::JobStatus status() const;

private:
    void on_path_suspect(const rpc::PathSuspect& suspect, Instant now);
    void on_health_report(NodeId node, rpc::HealthReport report);
    void report_paths();
    RailPath path_on_first_rail(const rpc::PathSuspect& suspect) const;
    void tick(const IsUnreachable& is_unreachable);
    void update_outages();

    const ProvedNetwork& network_;
    Actions& actions_;
    HealthMonitor health_;
    ProbeScheduler scheduler_;
    PathReporter reporter_;
    std::optional<FailoverManager> failover_;
};

} // namespace moor::hub

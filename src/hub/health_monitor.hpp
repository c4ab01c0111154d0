// Monitors the networks of a running job. It gathers the agents' link events and heartbeat reports, has the
// FaultLocator find the NIC ports at fault, and ends the job when an outage lasts for MOOR_LINK_TIMEOUT.
//
// It counts time in ticks of one heartbeat interval, so time in which the hub is stopped does not count. At
// each tick its owner calls `tick`, `update_outages` and `enforce_timeouts`, and acts on each result in turn.
#pragma once

#include "diagnose/link_report.hpp"
#include "hub/actions.hpp"
#include "hub/fault_locator.hpp"
#include "hub/path_queue.hpp"
#include "plan/job.hpp"

#include <deque>
#include <functional>
#include <map>
#include <optional>

namespace moor::hub {

// Whether a node's kernel has left data from the hub unacknowledged; see AgentTable::is_unreachable.
using IsUnreachable = std::function<bool(NodeId)>;

class HealthMonitor {
public:
    struct Changes {
        // At once for a link event, and after about 3.5 s for lost heartbeats. Never for a stopped agent. An
        // outage is listed again when its port becomes certain to be at fault, when it loses its last working
        // path, or when its link goes down.
        std::vector<diagnose::Outage> began;
        std::vector<diagnose::Outage> ended;
    };

    // Starts the tick.
    HealthMonitor(const plan::Job& job, Duration link_timeout, Actions& actions);
    HealthMonitor(const HealthMonitor&) = delete;

    // Has the agents watch a rail, given every node's NICs on it. Heartbeats go along `paths`, which replace
    // any that the rail had.
    void monitor_rail(std::uint8_t rail, std::vector<plan::NodePlan> nodes,
                      const std::vector<plan::Path>& paths);

    void on_health_report(NodeId node, rpc::HealthReport report);

    // The ranks of that node have asked for errors to be returned.
    void on_errors_return(NodeId node) { agents_.at(plan::index_of(node)).errors_return = true; }

    // A rank's link has failed for good. The job ends once the agents at both ends have reported their NICs.
    void on_link_fault(rpc::LinkFault fault);

    // The results of probes through the provider, which outweigh heartbeats.
    void on_probe_passed(std::uint8_t rail, const plan::Path& path) { locator_.on_probe_passed(rail, path); }
    void on_probe_failed(std::uint8_t rail, const plan::Path& path, std::string diagnosis);

    // For Timer::Kind::health_tick. Returns the paths that have just lost their heartbeats, to be probed.
    [[nodiscard]] std::vector<RailPath> tick(const IsUnreachable& is_unreachable);

    // After a tick, and for Timer::Kind::link_events.
    [[nodiscard]] Changes update_outages();

    // After a tick. Fails the network for a link fault, or for an overdue outage that is not survivable.
    void enforce_timeouts(const std::function<bool(const diagnose::Outage&)>& is_survivable);

    // A node may have more NICs than ranks. Without failover, only an outage of such a NIC is survivable.
    bool affects_no_rank(const diagnose::Outage& outage) const;

    history::Fault blame(const diagnose::Outage& outage) const;

    // The time since the start, in whole ticks.
    Duration elapsed() const { return ticks_ * rpc::heartbeat_interval; }

    // Whether that node had a link event or lost heartbeats on that rail in the last `span`.
    bool had_fault_within(NodeId node, std::uint8_t rail, Duration span) const;
    bool has_outage() const { return !outages_.empty(); }

    // The network has failed for good: the job has been ended, or its MPI calls now return errors.
    bool has_network_failed() const { return has_network_failed_; }

    // While all ranks have finalized, their agents may exit, and no fault counts.
    void pause() { is_paused_ = true; }
    void resume() { is_paused_ = false; }

    // For `moorctl status`: the present outages, and then the latest events that were logged, each once.
    void log_event(std::string line);
    std::vector<std::string> events() const;

private:
    struct Agent {
        AgentState state = AgentState::unresponsive;
        bool is_queried = false;  // and has not replied yet
        bool has_replied = false; // since the last tick
        bool errors_return = false;
        std::map<std::uint8_t, Duration> last_fault_at = {}; // by rail
        std::vector<rpc::NicReport> nic_reports = {};
    };

    bool is_active() const { return !is_paused_ && !has_network_failed_; }
    void poll_agents(const std::set<NodeId>& involved, const IsUnreachable& is_unreachable);
    FaultLocator::StateOf agent_states() const;
    plan::NicPort port_of(Rank rank, std::uint8_t rail = 0) const;
    diagnose::PortView view_of(const plan::NicPort& port) const;
    diagnose::Incident describe(const diagnose::Outage& outage) const;
    diagnose::Incident describe(const rpc::LinkFault& fault) const;
    std::vector<history::Fault> blame_link_fault(const diagnose::Incident& incident) const;
    void fail_network(const diagnose::Incident& incident, std::vector<history::Fault> faults);

    const plan::Job& job_;
    Duration link_timeout_;
    Actions& actions_;
    std::vector<std::vector<plan::NodePlan>> rails_;
    std::vector<Agent> agents_;
    FaultLocator locator_;
    std::map<plan::NicPort, diagnose::Outage> outages_;
    std::map<plan::NicPort, std::string> diagnoses_; // of failed probes
    std::optional<rpc::LinkFault> link_fault_;       // the first one
    long link_fault_tick_ = 0;
    std::deque<std::string> event_log_;
    long ticks_ = 0;
    bool is_gathering_link_events_ = false;
    bool is_paused_ = false;
    bool has_warned_ = false; // of a vanished node, during the present outages
    bool has_network_failed_ = false;
};

} // namespace moor::hub

// The hub's watch over the networks of a running job: it gathers what the agents notice, tells which port
// is at fault, and ends the job when that lasts for MOOR_LINK_TIMEOUT.
#pragma once

#include "diagnose/link_report.hpp"
#include "hub/agent_table.hpp"
#include "hub/fault_locator.hpp"
#include "plan/job.hpp"

namespace moor::hub {

// A job that must end is an Error, thrown out of the loop.
class HealthMonitor {
public:
    struct Handlers {
        // At once for a link event, and after about 3.5 s for silence. Never for an agent that is stopped.
        // It is called again when the port becomes certain to be at fault, or its link goes down.
        std::function<void(const diagnose::Outage&)> began = [](const diagnose::Outage&) {};
        std::function<void(const diagnose::Outage&)> ended = [](const diagnose::Outage&) {};

        // Asked again and again once the outage is MOOR_LINK_TIMEOUT old. With no listener, it is if no rank
        // sits at that port.
        std::function<bool(const diagnose::Outage&)> is_survivable = {};
    };

    // `suspect` gets the silent paths, to have them probed through the provider.
    HealthMonitor(os::EventLoop& loop, AgentTable& roster, const plan::Job& job, Duration link_timeout,
                  std::function<void(const rpc::PathStatus&)> suspect);
    HealthMonitor(const HealthMonitor&) = delete;

    // For each rail, numbered from 0, with every node's part in it. Heartbeats go along the paths, which
    // replace any that the rail had.
    void watch(std::uint8_t rail, std::vector<plan::NodePlan> nodes, const std::vector<plan::Path>& paths);

    void listen(Handlers handlers) { handlers_ = std::move(handlers); }
    void receive(NodeId node, const rpc::Frame& frame);

    // What probes have found.
    void vouch(std::uint8_t rail, const plan::Path& path) { casebook_.on_probe_passed(rail, path); }
    void condemn(std::uint8_t rail, const plan::Path& path, std::string diagnosis);

    // Ends the job for a rank whose link has failed, once the ports at both ends have been looked at.
    void accuse(rpc::LinkFault fault);

    // Whether something has been amiss at that node in the last `span`.
    bool was_troubled(NodeId node, Duration span) const;
    bool has_concluded() const { return has_concluded_; }
    bool has_outage() const { return !outages_.empty(); }

    // While all ranks have left, their agents may go, and nothing counts.
    void adjourn() { is_adjourned_ = true; }
    void resume() { is_adjourned_ = false; }

    // For `moorctl status`: the present outages, and then the latest lines that were noted.
    void note(std::string line);
    std::vector<std::string> news() const;

private:
    struct Attendee {
        AgentState presence = AgentState::unresponsive;
        bool is_called = false; // and has not answered
        bool has_answered = false;
        bool is_lenient = false;
        std::optional<Duration> troubled_at = {};
        std::vector<rpc::NicReport> ports = {};
    };

    void tick();
    void take_attendance(const std::set<NodeId>& involved);
    void review();
    void judge();
    FaultLocator::StateOf attendance() const;
    bool is_in_use(const plan::NicPort& port) const;
    plan::NicPort port_of(Rank rank, std::uint8_t rail = 0) const;
    diagnose::PortView end_at(const plan::NicPort& port) const;
    Duration now() const { return ticks_ * rpc::heartbeat_interval; }
    void conclude(const diagnose::Outage& outage);
    void conclude(const rpc::LinkFault& fault);
    void conclude(const diagnose::Incident& incident);

    os::EventLoop& loop_;
    AgentTable& roster_;
    const plan::Job& job_;
    Duration link_timeout_;
    std::function<void(const rpc::PathStatus&)> suspect_;
    Handlers handlers_;
    std::vector<std::vector<plan::NodePlan>> rails_;
    std::vector<Attendee> attendees_;
    FaultLocator casebook_;
    std::map<plan::NicPort, diagnose::Outage> outages_;
    std::map<plan::NicPort, std::string> diagnoses_;
    std::optional<rpc::LinkFault> accusation_;
    long accused_at_ = 0;
    std::deque<std::string> notes_;
    long ticks_ = 0;
    bool is_adjourned_ = false;
    bool has_warned_ = false;
    bool has_concluded_ = false;
    os::EventLoop::Registration timer_;
    std::optional<os::EventLoop::Registration> review_soon_;
};

} // namespace moor::hub

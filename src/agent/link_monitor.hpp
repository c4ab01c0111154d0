// Monitors the node's NICs through netlink events, RDMA device events and heartbeats. It only reports what it
// sees, and the hub's HealthMonitor decides.
#pragma once

#include "agent/heartbeat.hpp"
#include "os/nic_traffic.hpp"
#include "rpc/hub_connection.hpp"
#include "survey/nic_health.hpp"

namespace moor::agent {

class LinkMonitor {
public:
    using Survey = std::function<plan::Inventory()>;

    // `inventory` must outlive the monitor. `survey` reads the node's current state.
    LinkMonitor(os::EventLoop& loop, rpc::HubConnection& hub, const plan::Inventory& inventory, Survey survey,
                std::uint64_t token, std::uint16_t port, Duration link_timeout);
    LinkMonitor(const LinkMonitor&) = delete;

    void on_hub_message(const rpc::Frame& frame);
    std::vector<rpc::NicReport> nic_reports() const;

private:
    using Traffic = os::NicTraffic;

    struct MonitoredNic {
        const plan::Interface& interface;
        IpAddress address;
        std::vector<plan::ErrorCounter> initial_counters;
        Traffic initial_traffic;
        std::vector<rpc::NicFault> uses = {}; // its (rail, NIC index) pairs; their findings are unset
        std::optional<plan::Finding> fault = {};
        std::vector<plan::FaultCode> events = {};
        std::optional<survey::NicEventQueue> device = {};
        os::EventLoop::Registration device_watch = {};
    };

    static Traffic traffic_of(const plan::Interface& interface);
    void add(const rpc::MonitorRail& request);
    MonitoredNic* monitor_nic(const plan::Nic& planned);
    void read_kernel_events();
    void read_device_events(MonitoredNic& nic);
    void check_links();
    void send_report(bool is_reply);

    os::EventLoop& loop_;
    rpc::HubConnection& hub_;
    const plan::Inventory& inventory_;
    Survey survey_;
    Duration link_timeout_;
    std::list<MonitoredNic> nics_;
    Heartbeat heartbeat_;
    os::Descriptor kernel_events_;
    os::EventLoop::Registration kernel_watch_;
};

} // namespace moor::agent

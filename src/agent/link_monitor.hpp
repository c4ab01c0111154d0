// The agent's watch over its node's networks: the kernel's and the RDMA devices' events, and heartbeats.
// It only tells the hub what it sees.
#pragma once

#include "agent/heartbeat.hpp"
#include "rpc/hub_connection.hpp"
#include "survey/nic_health.hpp"

namespace moor::agent {

class LinkMonitor {
public:
    using Survey = std::function<plan::Inventory()>;

    // `inventory` must outlive it. `survey` reads the node afresh.
    LinkMonitor(os::EventLoop& loop, rpc::HubConnection& hub, const plan::Inventory& inventory, Survey survey,
                std::uint64_t token, std::uint16_t port, Duration link_timeout);
    LinkMonitor(const LinkMonitor&) = delete;

    void hear_hub(const rpc::Frame& frame);
    std::vector<rpc::NicReport> inspect() const;

private:
    struct Traffic {
        std::uint64_t sent = 0;
        std::uint64_t received = 0;
    };

    struct Nic {
        const plan::Interface& interface;
        IpAddress address;
        std::vector<plan::ErrorCounter> first_counters;
        Traffic first_traffic;
        std::vector<rpc::NicFault> uses = {}; // the lanes that it is, with no finding
        std::optional<plan::Finding> fault = {};
        std::vector<plan::FaultCode> events = {};
        std::optional<survey::NicEventQueue> device = {};
        os::EventLoop::Registration device_watch = {};
    };

    static Traffic traffic_of(const plan::Interface& interface);
    void add(const rpc::MonitorRail& watch);
    Nic* nic_of(const plan::Nic& lane);
    void read_kernel_events();
    void read_device_events(Nic& nic);
    void look_at_links();
    void send_pulse(bool is_answer);

    os::EventLoop& loop_;
    rpc::HubConnection& hub_;
    const plan::Inventory& inventory_;
    Survey survey_;
    Duration link_timeout_;
    std::list<Nic> nics_;
    Heartbeat heartbeat_;
    os::Descriptor kernel_events_;
    os::EventLoop::Registration kernel_watch_;
};

} // namespace moor::agent

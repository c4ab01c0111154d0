// The agent's watch over its node's networks: the kernel's and the RDMA devices' events, and heartbeats.
// It only tells the hub what it sees.
#pragma once

#include "agent/heartbeat.hpp"
#include "agent/uplink.hpp"
#include "survey/port_watch.hpp"

namespace moor::agent {

class Watchdog {
public:
    using Survey = std::function<plan::Inventory()>;

    // `inventory` must outlive it. `survey` reads the node afresh.
    Watchdog(boot::Loop& loop, Uplink& hub, const plan::Inventory& inventory, Survey survey,
             std::uint64_t token, std::uint16_t port, Duration link_timeout);
    Watchdog(const Watchdog&) = delete;

    void hear_hub(const boot::Frame& frame);
    std::vector<boot::PortReport> inspect() const;

private:
    struct Traffic {
        std::uint64_t sent = 0;
        std::uint64_t received = 0;
    };

    struct Nic {
        const plan::Interface& interface;
        plan::IpAddress address;
        std::vector<plan::Counter> first_counters;
        Traffic first_traffic;
        std::vector<boot::LaneFault> uses = {}; // the lanes that it is, with no finding
        std::optional<plan::Finding> fault = {};
        std::vector<plan::FaultCode> events = {};
        std::optional<survey::PortEvents> device = {};
        boot::Loop::Registration device_watch = {};
    };

    static Traffic traffic_of(const plan::Interface& interface);
    void add(const boot::Watch& watch);
    Nic* nic_of(const plan::Lane& lane);
    void read_kernel_events();
    void read_device_events(Nic& nic);
    void look_at_links();
    void send_pulse(bool is_answer);

    boot::Loop& loop_;
    Uplink& hub_;
    const plan::Inventory& inventory_;
    Survey survey_;
    Duration link_timeout_;
    std::list<Nic> nics_;
    Heartbeat heartbeat_;
    Descriptor kernel_events_;
    boot::Loop::Registration kernel_watch_;
};

} // namespace moor::agent

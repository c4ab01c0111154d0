#include "agent/link_monitor.hpp"

#include "os/host.hpp"
#include "os/kernel_file.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

namespace moor::agent {
namespace {

using rpc::Kind;

constexpr plan::FaultCode device_is_dead = {plan::FaultSource::event, 8}; // IBV_EVENT_DEVICE_FATAL

// The hub gives its verdict within MOOR_LINK_TIMEOUT and this, if it can be reached.
constexpr auto time_for_verdict = std::chrono::seconds(5);

// Only the arrival of its messages matters. Without it, heartbeats find the same faults more slowly.
os::Descriptor subscribe_to_link_events()
{
    os::Descriptor events(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));
    const sockaddr_nl groups = {AF_NETLINK, 0, 0, RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    const bool is_bound = bind(events.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) == 0;
    return is_bound ? std::move(events) : os::Descriptor();
}

std::optional<plan::Finding> fault_of(const plan::Inventory& node, const std::string& title,
                                      const IpAddress& address)
{
    const auto interface = std::ranges::find(node.interfaces, title, &plan::Interface::short_name);
    if (interface == node.interfaces.end()) {
        return plan::Finding{"has gone", "its driver was unloaded, or the card has failed", "`dmesg` there"};
    }
    const std::string look = fmt::format("`ip address show {}` there", title);
    switch (interface->state) {
    case plan::LinkState::down:
        return plan::Finding{"has been switched off", "an administrator, or a network manager", look};
    case plan::LinkState::unplugged:
        return plan::Finding{"has no carrier", "a loose or bad cable, or its switch port is down",
                             "reseat or replace the cable; `moorctl doctor` there"};
    case plan::LinkState::unmanaged:
        return plan::Finding{"is not active", "the link has come back, and no subnet manager has taken it in",
                             "`sminfo` and `ibstat` there"};
    default:
        break;
    }
    if (address && !os::is_address_up(address)) {
        return plan::Finding{"has lost its address " + address.host(),
                             "a lease has run out, or the network was configured anew", look};
    }
    return std::nullopt;
}

} // namespace

LinkMonitor::LinkMonitor(os::EventLoop& loop, rpc::HubConnection& hub, const plan::Inventory& inventory,
                         Survey survey, std::uint64_t token, std::uint16_t port, Duration link_timeout)
    : loop_(loop),
      hub_(hub),
      inventory_(inventory),
      survey_(std::move(survey)),
      link_timeout_(link_timeout),
      heartbeat_(loop, token, port, [this] { send_pulse(false); }),
      kernel_events_(subscribe_to_link_events())
{
    if (kernel_events_) {
        kernel_watch_ = loop.watch(kernel_events_.get(), [this] { read_kernel_events(); });
    }
}

void LinkMonitor::hear_hub(const rpc::Frame& frame)
{
    if (frame.kind == Kind::monitor_rail) {
        add(frame.as<rpc::MonitorRail>());
    } else if (frame.kind == Kind::query_health) {
        if (std::ranges::any_of(nics_, [](const Nic& nic) { return nic.fault.has_value(); })) {
            look_at_links(); // not every repair comes with an event
        }
        send_pulse(true);
    }
}

void LinkMonitor::add(const rpc::MonitorRail& watch)
{
    for (Nic& nic : nics_) {
        std::erase_if(nic.uses, [&](const rpc::NicFault& use) { return use.rail == watch.rail; });
    }
    bool is_amiss = false; // it may have failed since it was probed
    for (std::size_t lane = 0; lane < watch.nics.size(); lane++) {
        if (Nic* nic = nic_of(watch.nics[lane])) {
            nic->uses.push_back({watch.rail, static_cast<std::uint8_t>(lane), {}});
            is_amiss = is_amiss || (nic->address && !os::is_address_up(nic->address));
        }
    }
    heartbeat_.add(watch);
    if (is_amiss) {
        look_at_links();
        send_pulse(false);
    }
}

// Null for a card that only libfabric knows, which has no events or counters to watch.
LinkMonitor::Nic* LinkMonitor::nic_of(const plan::Nic& lane)
{
    for (Nic& nic : nics_) {
        if (nic.interface.short_name() == lane.interface) {
            return &nic;
        }
    }
    const auto found = std::ranges::find(inventory_.interfaces, lane.interface, &plan::Interface::short_name);
    if (found == inventory_.interfaces.end()) {
        return nullptr;
    }
    Nic& nic =
        nics_.emplace_back(Nic{*found, lane.address, survey::read_counters(*found), traffic_of(*found)});
    if (found->device) {
        try {
            const int events = nic.device.emplace(*found->device).descriptor();
            nic.device_watch = loop_.watch(events, [this, &nic] { read_device_events(nic); });
        } catch (const Error&) { // a job on TCP needs no access to the device
        }
    }
    return &nic;
}

// An RDMA port's counters include its netdev's traffic on some cards, and count in units of four bytes.
LinkMonitor::Traffic LinkMonitor::traffic_of(const plan::Interface& interface)
{
    const auto number_in = [](const std::string& path) {
        return static_cast<std::uint64_t>(parse_integer(os::read_kernel_file(path)).value_or(0));
    };
    if (const auto& device = interface.device) {
        const std::string port =
            fmt::format("/sys/class/infiniband/{}/ports/{}/", device->name, device->port);
        if (!os::read_kernel_file(port + "counters/port_xmit_data").empty()) {
            return {4 * number_in(port + "counters/port_xmit_data"),
                    4 * number_in(port + "counters/port_rcv_data")};
        }
        if (!os::read_kernel_file(port + "hw_counters/tx_bytes").empty()) {
            return {number_in(port + "hw_counters/tx_bytes"), number_in(port + "hw_counters/rx_bytes")};
        }
    }
    const std::string netdev = fmt::format("/sys/class/net/{}/statistics/", interface.name);
    return {number_in(netdev + "tx_bytes"), number_in(netdev + "rx_bytes")};
}

void LinkMonitor::read_kernel_events()
{
    char unread = 0;
    while (recv(kernel_events_.get(), &unread, 1, 0) >= 0 || errno == ENOBUFS) {
    }
    look_at_links();
}

void LinkMonitor::read_device_events(Nic& nic)
{
    for (const survey::NicEvent& event : nic.device->take()) {
        if (plan::is_harmful(event.code) && std::ranges::find(nic.events, event.code) == nic.events.end()) {
            nic.events.push_back(event.code);
        }
        if (event.code == device_is_dead) {
            nic.device_watch = {};
        }
    }
    look_at_links();
}

void LinkMonitor::look_at_links()
{
    plan::Inventory node;
    try {
        node = survey_();
    } catch (const Error&) { // the kernel's tables may be changing still, which is no reason to end a job
        return;
    }
    bool has_changed = false;
    for (Nic& nic : nics_) {
        std::optional<plan::Finding> fault = fault_of(node, nic.interface.short_name(), nic.address);
        if (std::ranges::find(nic.events, device_is_dead) != nic.events.end()) {
            fault = plan::describe_fault(device_is_dead);
            fault->seen = "has failed with " + fault->seen;
        }
        has_changed =
            has_changed || fault.value_or(plan::Finding{}).seen != nic.fault.value_or(plan::Finding{}).seen;
        nic.fault = std::move(fault);
    }
    if (has_changed) {
        send_pulse(false);
    }
}

std::vector<rpc::NicReport> LinkMonitor::inspect() const
{
    const auto rise = [](std::uint64_t first, std::uint64_t now) { return now - (now >= first ? first : 0); };
    std::vector<rpc::NicReport> reports;
    for (const Nic& nic : nics_) {
        const auto& device = nic.interface.device;
        const Traffic traffic = traffic_of(nic.interface);
        reports.push_back(
            {nic.interface.short_name(), device ? device->with_port() : "",
             nic.fault ? nic.fault->seen : rpc::NicReport::up, rise(nic.first_traffic.sent, traffic.sent),
             rise(nic.first_traffic.received, traffic.received),
             plan::counters_that_rose(nic.first_counters, survey::read_counters(nic.interface)), nic.events});
    }
    return reports;
}

void LinkMonitor::send_pulse(bool is_answer)
{
    rpc::HealthReport pulse = {
        heartbeat_.beats(), {}, is_answer ? inspect() : std::vector<rpc::NicReport>(), is_answer};
    for (const Nic& nic : nics_) {
        for (const rpc::NicFault& use : nic.uses) {
            if (nic.fault) {
                pulse.faults.push_back({use.rail, use.nic, *nic.fault});
            }
        }
    }

    // A node that hears from neither its partners nor the hub has to end its ranks by itself.
    const auto any_is = [&](rpc::PathState rhythm) {
        return std::ranges::find(pulse.paths, rhythm, &rpc::PathStatus::state) != pulse.paths.end();
    };
    const bool is_cut_off = any_is(rpc::PathState::silent) && !any_is(rpc::PathState::alive);
    hub_.set_ack_timeout(is_cut_off ? link_timeout_ + time_for_verdict : Duration::zero());
    hub_.send(pulse);
}

} // namespace moor::agent

#include "agent/watchdog.hpp"

#include "base/error.hpp"
#include "base/kernel_file.hpp"
#include "base/text.hpp"
#include "boot/socket.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

namespace moor::agent {
namespace {

using boot::Kind;

constexpr plan::FaultCode device_is_dead = {plan::FaultSource::event, 8}; // IBV_EVENT_DEVICE_FATAL

// The hub gives its verdict within MOOR_LINK_TIMEOUT and this, if it can be reached.
constexpr auto time_for_verdict = std::chrono::seconds(5);

// Only the arrival of its messages matters. Without it, heartbeats find the same faults more slowly.
Descriptor subscribe_to_link_events()
{
    Descriptor events(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));
    const sockaddr_nl groups = {AF_NETLINK, 0, 0, RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    const bool is_bound = bind(events.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) == 0;
    return is_bound ? std::move(events) : Descriptor();
}

std::optional<plan::Finding> fault_of(const plan::Inventory& node, const std::string& title,
                                      const plan::IpAddress& address)
{
    const auto interface = std::ranges::find(node.interfaces, title, &plan::Interface::title);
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
    if (address && !boot::is_live(address)) {
        return plan::Finding{"has lost its address " + address.host(),
                             "a lease has run out, or the network was configured anew", look};
    }
    return std::nullopt;
}

} // namespace

Watchdog::Watchdog(boot::Loop& loop, Uplink& hub, const plan::Inventory& inventory, Survey survey,
                   std::uint64_t token, std::uint16_t port, Duration link_timeout)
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

void Watchdog::hear_hub(const boot::Frame& frame)
{
    if (frame.kind == Kind::watch) {
        add(frame.as<boot::Watch>());
    } else if (frame.kind == Kind::roll_call) {
        if (std::ranges::any_of(nics_, [](const Nic& nic) { return nic.fault.has_value(); })) {
            look_at_links(); // not every repair comes with an event
        }
        send_pulse(true);
    }
}

void Watchdog::add(const boot::Watch& watch)
{
    for (Nic& nic : nics_) {
        std::erase_if(nic.uses, [&](const boot::LaneFault& use) { return use.rail == watch.rail; });
    }
    bool is_amiss = false; // it may have failed since it was probed
    for (std::size_t lane = 0; lane < watch.lanes.size(); lane++) {
        if (Nic* nic = nic_of(watch.lanes[lane])) {
            nic->uses.push_back({watch.rail, static_cast<std::uint8_t>(lane), {}});
            is_amiss = is_amiss || (nic->address && !boot::is_live(nic->address));
        }
    }
    heartbeat_.add(watch);
    if (is_amiss) {
        look_at_links();
        send_pulse(false);
    }
}

// Null for a card that only libfabric knows, which has no events or counters to watch.
Watchdog::Nic* Watchdog::nic_of(const plan::Lane& lane)
{
    for (Nic& nic : nics_) {
        if (nic.interface.title() == lane.interface) {
            return &nic;
        }
    }
    const auto found = std::ranges::find(inventory_.interfaces, lane.interface, &plan::Interface::title);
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
Watchdog::Traffic Watchdog::traffic_of(const plan::Interface& interface)
{
    const auto number_in = [](const std::string& path) {
        return static_cast<std::uint64_t>(parse_integer(read_kernel_file(path)).value_or(0));
    };
    if (const auto& device = interface.device) {
        const std::string port =
            fmt::format("/sys/class/infiniband/{}/ports/{}/", device->name, device->port);
        if (!read_kernel_file(port + "counters/port_xmit_data").empty()) {
            return {4 * number_in(port + "counters/port_xmit_data"),
                    4 * number_in(port + "counters/port_rcv_data")};
        }
        if (!read_kernel_file(port + "hw_counters/tx_bytes").empty()) {
            return {number_in(port + "hw_counters/tx_bytes"), number_in(port + "hw_counters/rx_bytes")};
        }
    }
    const std::string netdev = fmt::format("/sys/class/net/{}/statistics/", interface.name);
    return {number_in(netdev + "tx_bytes"), number_in(netdev + "rx_bytes")};
}

void Watchdog::read_kernel_events()
{
    char unread = 0;
    while (recv(kernel_events_.get(), &unread, 1, 0) >= 0 || errno == ENOBUFS) {
    }
    look_at_links();
}

void Watchdog::read_device_events(Nic& nic)
{
    for (const survey::PortEvent& event : nic.device->take()) {
        if (plan::is_harmful(event.code) && std::ranges::find(nic.events, event.code) == nic.events.end()) {
            nic.events.push_back(event.code);
        }
        if (event.code == device_is_dead) {
            nic.device_watch = {};
        }
    }
    look_at_links();
}

void Watchdog::look_at_links()
{
    plan::Inventory node;
    try {
        node = survey_();
    } catch (const Error&) { // the kernel's tables may be changing still, which is no reason to end a job
        return;
    }
    bool has_changed = false;
    for (Nic& nic : nics_) {
        std::optional<plan::Finding> fault = fault_of(node, nic.interface.title(), nic.address);
        if (std::ranges::find(nic.events, device_is_dead) != nic.events.end()) {
            fault = plan::diagnose(device_is_dead);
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

std::vector<boot::PortReport> Watchdog::inspect() const
{
    const auto rise = [](std::uint64_t first, std::uint64_t now) { return now - (now >= first ? first : 0); };
    std::vector<boot::PortReport> reports;
    for (const Nic& nic : nics_) {
        const auto& device = nic.interface.device;
        const Traffic traffic = traffic_of(nic.interface);
        reports.push_back(
            {nic.interface.title(), device ? device->with_port() : "",
             nic.fault ? nic.fault->seen : boot::PortReport::up, rise(nic.first_traffic.sent, traffic.sent),
             rise(nic.first_traffic.received, traffic.received),
             plan::counters_that_rose(nic.first_counters, survey::read_counters(nic.interface)), nic.events});
    }
    return reports;
}

void Watchdog::send_pulse(bool is_answer)
{
    boot::Pulse pulse = {
        heartbeat_.beats(), {}, is_answer ? inspect() : std::vector<boot::PortReport>(), is_answer};
    for (const Nic& nic : nics_) {
        for (const boot::LaneFault& use : nic.uses) {
            if (nic.fault) {
                pulse.faults.push_back({use.rail, use.lane, *nic.fault});
            }
        }
    }

    // A node that hears from neither its partners nor the hub has to end its ranks by itself.
    const auto any_is = [&](boot::Rhythm rhythm) {
        return std::ranges::find(pulse.beats, rhythm, &boot::Beat::rhythm) != pulse.beats.end();
    };
    const bool is_cut_off = any_is(boot::Rhythm::silent) && !any_is(boot::Rhythm::steady);
    hub_.limit_silence(is_cut_off ? link_timeout_ + time_for_verdict : Duration::zero());
    hub_.send(pulse);
}

} // namespace moor::agent

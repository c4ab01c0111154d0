#include "agent/link_monitor.hpp"

#include "os/host.hpp"
#include "os/kernel_file.hpp"
#include "planner/score.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

namespace moor::agent {
namespace {

using rpc::Kind;

constexpr plan::FaultCode device_fatal = {plan::FaultSource::event, 8}; // IBV_EVENT_DEVICE_FATAL

// A reachable hub decides on a fault within MOOR_LINK_TIMEOUT plus this.
constexpr auto hub_decision_timeout = std::chrono::seconds(5);

// A netlink socket whose messages only trigger a new survey, and are not parsed. If it cannot be opened,
// heartbeats find the same faults more slowly.
os::Descriptor subscribe_to_link_events()
{
    os::Descriptor events(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));
    const sockaddr_nl groups = {AF_NETLINK, 0, 0, RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    const bool is_bound = bind(events.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) == 0;
    return is_bound ? std::move(events) : os::Descriptor();
}

std::optional<plan::Finding> fault_of(const plan::Inventory& node, const std::string& name,
                                      const IpAddress& address)
{
    const auto interface = std::ranges::find(node.interfaces, name, &plan::Interface::short_name);
    if (interface == node.interfaces.end()) {
        return plan::Finding{"has gone", "its driver was unloaded, or the card has failed", "`dmesg` there"};
    }
    const std::string advice = fmt::format("`ip address show {}` there", name);
    switch (interface->state) {
    case plan::LinkState::down:
        return plan::Finding{"has been switched off", "an administrator, or a network manager", advice};
    case plan::LinkState::unplugged:
        return plan::Finding{planner::describe(interface->state),
                             "a loose or bad cable, or its switch port is down",
                             "reseat or replace the cable; `moorctl doctor` there"};
    case plan::LinkState::unmanaged:
        return plan::Finding{"is not active", "the link has come back, and no subnet manager has taken it in",
                             "`sminfo` and `ibstat` there"};
    default:
        break;
    }
    if (address && !os::is_address_up(address)) {
        return plan::Finding{"has lost its address " + address.host(),
                             "a lease has run out, or the network was configured anew", advice};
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
      heartbeat_(loop, token, port, [this] { send_report(false); }),
      kernel_events_(subscribe_to_link_events())
{
    if (kernel_events_) {
        kernel_watch_ = loop.watch(kernel_events_.get(), [this] { read_kernel_events(); });
    }
}

void LinkMonitor::on_hub_message(const rpc::Frame& frame)
{
    if (frame.kind == Kind::monitor_rail) {
        add(frame.as<rpc::MonitorRail>());
    } else if (frame.kind == Kind::query_health) {
        if (std::ranges::any_of(nics_, [](const MonitoredNic& nic) { return nic.fault.has_value(); })) {
            check_links(); // not every repair comes with an event
        }
        send_report(true);
    }
}

void LinkMonitor::add(const rpc::MonitorRail& request)
{
    for (MonitoredNic& nic : nics_) {
        std::erase_if(nic.uses, [&](const rpc::NicFault& use) { return use.rail == request.rail; });
    }
    bool may_be_down = false; // a NIC may have been dead at the start, or have failed since it was probed
    for (std::size_t index = 0; index < request.nics.size(); index++) {
        if (MonitoredNic* nic = monitor_nic(request.nics[index])) {
            nic->uses.push_back({request.rail, static_cast<std::uint8_t>(index), {}});
            may_be_down = may_be_down || nic->interface.state != plan::LinkState::up ||
                          (nic->address && !os::is_address_up(nic->address));
        }
    }
    heartbeat_.add(request);
    if (may_be_down) {
        check_links();
        send_report(false);
    }
}

// Starts monitoring the NIC if it is new. Returns null for a NIC that only libfabric knows, which has no
// events or counters.
LinkMonitor::MonitoredNic* LinkMonitor::monitor_nic(const plan::Nic& planned)
{
    for (MonitoredNic& nic : nics_) {
        if (nic.interface.short_name() == planned.interface) {
            return &nic;
        }
    }
    const auto found =
        std::ranges::find(inventory_.interfaces, planned.interface, &plan::Interface::short_name);
    if (found == inventory_.interfaces.end()) {
        return nullptr;
    }
    MonitoredNic& nic = nics_.emplace_back(
        MonitoredNic{*found, planned.address, survey::read_counters(*found), traffic_of(*found)});
    if (found->device) {
        try {
            const int events = nic.device.emplace(*found->device).descriptor();
            nic.device_watch = loop_.watch(events, [this, &nic] { read_device_events(nic); });
        } catch (const Error&) { // a job on TCP needs no access to the device
        }
    }
    return &nic;
}

LinkMonitor::Traffic LinkMonitor::traffic_of(const plan::Interface& interface)
{
    return os::read_nic_traffic(interface.name, interface.device ? interface.device->with_port() : "");
}

void LinkMonitor::read_kernel_events()
{
    char unread = 0;
    while (recv(kernel_events_.get(), &unread, 1, 0) >= 0 || errno == ENOBUFS) {
    }
    check_links();
}

void LinkMonitor::read_device_events(MonitoredNic& nic)
{
    for (const survey::NicEvent& event : nic.device->take()) {
        if (plan::is_harmful(event.code) && std::ranges::find(nic.events, event.code) == nic.events.end()) {
            nic.events.push_back(event.code);
        }
        if (event.code == device_fatal) {
            nic.device_watch = {};
        }
    }
    check_links();
}

void LinkMonitor::check_links()
{
    plan::Inventory node;
    try {
        node = survey_();
    } catch (const Error&) { // the kernel's tables may still be changing, which must not end the job
        return;
    }
    bool has_changed = false;
    for (MonitoredNic& nic : nics_) {
        std::optional<plan::Finding> fault = fault_of(node, nic.interface.short_name(), nic.address);
        if (std::ranges::find(nic.events, device_fatal) != nic.events.end()) {
            fault = plan::describe_fault(device_fatal);
            fault->seen = "has failed with " + fault->seen;
        }
        has_changed =
            has_changed || fault.value_or(plan::Finding{}).seen != nic.fault.value_or(plan::Finding{}).seen;
        nic.fault = std::move(fault);
    }
    if (has_changed) {
        send_report(false);
    }
}

std::vector<rpc::NicReport> LinkMonitor::nic_reports() const
{
    const auto increase = [](std::uint64_t first, std::uint64_t now) {
        return now - (now >= first ? first : 0);
    };
    std::vector<rpc::NicReport> reports;
    for (const MonitoredNic& nic : nics_) {
        const auto& device = nic.interface.device;
        const Traffic traffic = traffic_of(nic.interface);
        reports.push_back(
            {nic.interface.short_name(), device ? device->with_port() : "",
             nic.fault ? nic.fault->seen : rpc::NicReport::up,
             increase(nic.initial_traffic.sent, traffic.sent),
             increase(nic.initial_traffic.received, traffic.received),
             plan::counters_that_rose(nic.initial_counters, survey::read_counters(nic.interface)),
             nic.events});
    }
    return reports;
}

void LinkMonitor::send_report(bool is_reply)
{
    rpc::HealthReport report = {
        heartbeat_.statuses(), {}, is_reply ? nic_reports() : std::vector<rpc::NicReport>(), is_reply};
    for (const MonitoredNic& nic : nics_) {
        for (const rpc::NicFault& use : nic.uses) {
            if (nic.fault) {
                report.faults.push_back({use.rail, use.nic, *nic.fault});
            }
        }
    }

    // A node that has lost all of its heartbeat peers may have lost the hub too. It then has to end its ranks
    // by itself, so the hub's connection gets a timeout.
    const auto any_is = [&](rpc::PathState state) {
        return std::ranges::find(report.paths, state, &rpc::PathStatus::state) != report.paths.end();
    };
    const bool is_cut_off = any_is(rpc::PathState::silent) && !any_is(rpc::PathState::alive);
    hub_.set_ack_timeout(is_cut_off ? link_timeout_ + hub_decision_timeout : Duration::zero());
    hub_.send(report);
}

} // namespace moor::agent

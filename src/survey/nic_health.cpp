#include "survey/nic_health.hpp"

#include "os/kernel_file.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"

#include <fcntl.h>

namespace moor::survey {
namespace {

// InfiniBand's standard error counters. Traffic and congestion counters rise in a healthy job, and are left
// out.
constexpr const char* port_counters[] = {
    "link_downed",
    "link_error_recovery",
    "symbol_error",
    "port_rcv_errors",
    "port_rcv_remote_physical_errors",
    "port_rcv_switch_relay_errors",
    "port_rcv_constraint_errors",
    "port_xmit_discards",
    "port_xmit_constraint_errors",
    "local_link_integrity_errors",
    "excessive_buffer_overrun_errors",
};

// Each driver has its own counters. These are mlx5's, followed by Soft-RoCE's.
constexpr const char* driver_counters[] = {
    "local_ack_timeout_err", "packet_seq_err",         "out_of_sequence",
    "implied_nak_seq_err",   "req_cqe_error",          "resp_cqe_error",
    "link_downed",           "retry_exceeded_err",     "completer_retry_err",
    "out_of_seq_request",    "retry_rnr_exceeded_err", "send_err",
};

constexpr const char* netdev_counters[] = {"carrier_down_count"};
constexpr const char* netdev_statistics[] = {"rx_errors",        "rx_crc_errors", "rx_length_errors",
                                             "rx_missed_errors", "tx_errors",     "tx_dropped"};

void add_counters(std::vector<plan::ErrorCounter>& counters, const std::string& folder,
                  std::span<const char* const> names)
{
    for (const char* name : names) {
        const bool is_new = std::ranges::find(counters, name, &plan::ErrorCounter::name) == counters.end();
        if (const auto value = parse_integer(os::read_kernel_file(folder + "/" + name)); value && is_new) {
            counters.push_back({name, static_cast<std::uint64_t>(*value)});
        }
    }
}

bool concerns_a_port(ibv_event_type type)
{
    return type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_LID_CHANGE ||
           type == IBV_EVENT_PKEY_CHANGE || type == IBV_EVENT_SM_CHANGE ||
           type == IBV_EVENT_CLIENT_REREGISTER || type == IBV_EVENT_GID_CHANGE;
}

} // namespace

std::vector<plan::ErrorCounter> read_counters(const plan::Interface& interface, const std::string& root)
{
    std::vector<plan::ErrorCounter> counters;
    if (const auto& device = interface.device) {
        const std::string port =
            fmt::format("{}/sys/class/infiniband/{}/ports/{}", root, device->name, device->port);
        add_counters(counters, port + "/counters", port_counters);
        add_counters(counters, port + "/hw_counters", driver_counters);
    }
    if (!interface.name.empty()) {
        const std::string netdev = fmt::format("{}/sys/class/net/{}", root, interface.name);
        add_counters(counters, netdev, netdev_counters);
        add_counters(counters, netdev + "/statistics", netdev_statistics);
    }
    return counters;
}

NicEventQueue::NicEventQueue(const plan::Device& device)
    : context_(os::open_device(device.name)), port_(device.port)
{
    if (fcntl(descriptor(), F_SETFL, O_NONBLOCK) != 0) {
        fail_system("cannot watch the events of {}", device.name);
    }
}

int NicEventQueue::descriptor() const
{
    return context_->async_fd;
}

std::vector<NicEvent> NicEventQueue::take()
{
    std::vector<NicEvent> events;
    ibv_async_event event = {};
    while (os::verbs().get_async_event(context_.get(), &event) == 0) {
        const int port = concerns_a_port(event.event_type) ? event.element.port_num : 0;
        if (port == 0 || port == port_) {
            events.push_back({{plan::FaultSource::event, event.event_type}, port});
        }
        os::verbs().ack_async_event(&event);
    }
    return events;
}

} // namespace moor::survey

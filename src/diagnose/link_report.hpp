// The report of a network that has failed under a running job. These are pure functions of plain data.
#pragma once

#include "plan/node_record.hpp"
#include "plan/routing.hpp"
#include "rpc/health_messages.hpp"

#include <optional>
#include <string>
#include <vector>

namespace moor::diagnose {

// A NIC port that does not work.
struct Outage : plan::NicPort {
    enum class Cause { link_down, silent };

    Cause cause = Cause::silent;
    bool is_certain = true; // if not, the fault may as well be at the partner, or lie between the two
    std::optional<plan::NicPort> partner = {}; // the other end of a path from or to this port
    Duration age = {};
    plan::Finding finding = {};  // if the node's agent has one
    std::string text = {};       // from `summarize`: "ib0 (mlx5_0:1) on n2 has no carrier"
    bool reaches_others = false; // heartbeats pass on another of its paths
};

// All that the hub knows of one NIC port.
struct PortView {
    std::string node;
    plan::Interface interface;
    IpAddress address;
    std::vector<Rank> ranks = {};              // that use it
    std::optional<rpc::NicReport> report = {}; // if its agent could be asked
    bool has_vanished = false;                 // the node answers on no network
};

// The parts of the report.
struct Incident {
    std::string headline;
    std::optional<Duration> waited;
    std::vector<PortView> ends;
    std::string explanation; // further lines

    // `consequence` ends the first line: "the job has been ended".
    std::string text(std::string_view consequence) const;
};

const plan::Interface& interface_of(const plan::NodeRecord& node, const plan::Nic& nic);

// One line, which names the port, or both ends if the outage is uncertain.
std::string summarize(const Outage& outage, const PortView& end, const PortView& partner);

// The first suspect is the outage's own port. `healthy_peer` is a working port that cannot reach it.
// `diagnosis` is the message of a failed probe, or is empty.
Incident incident_of(const Outage& outage, std::vector<PortView> suspects,
                     const std::optional<PortView>& healthy_peer, const std::string& diagnosis);

// Splits a message, in the form that `report` takes, into the headline and the explanation.
Incident incident_of(const std::string& message, std::vector<PortView> ends);

// "is up; counters that rose: symbol_error +12"
std::string describe_port_report(const rpc::NicReport& report);

} // namespace moor::diagnose

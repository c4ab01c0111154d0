// The words for a network that has failed under a running job.
#pragma once

#include "hub/fault_locator.hpp"
#include "plan/node_record.hpp"

namespace moor::hub {

// All that the hub knows of one port.
struct PortView {
    std::string node;
    plan::Interface interface;
    IpAddress address;
    std::vector<Rank> ranks = {};              // that use it
    std::optional<rpc::NicReport> report = {}; // if its agent could be asked
    bool has_vanished = false;                 // the node answers on no network
};

struct Incident {
    std::string headline;
    std::optional<Duration> waited;
    std::vector<PortView> ends;
    std::string explanation; // further lines

    std::string text(std::string_view consequence) const;
};

const plan::Interface& interface_of(const plan::NodeRecord& node, const plan::Nic& lane);

// One line, which names the port or the two.
std::string summarize(const Outage& outage, const PortView& end, const PortView& partner);

// The first suspect is the outage's own port. A witness is a sound port that cannot reach it. The diagnosis
// is a probe's, if one has failed.
Incident incident_of(const Outage& outage, std::vector<PortView> suspects,
                     const std::optional<PortView>& witness, const std::string& diagnosis);

// For a message in the form that `report` takes.
Incident incident_of(const std::string& message, std::vector<PortView> ends);

// "is up; counters that rose: symbol_error +12"
std::string describe_port_report(const rpc::NicReport& report);

} // namespace moor::hub

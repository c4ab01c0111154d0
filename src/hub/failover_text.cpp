#include "hub/failover_text.hpp"

#include "util/strings.hpp"

#include <fmt/core.h>

namespace moor::hub {
namespace {

constexpr std::size_t max_listed = 3;

std::string list_some(std::vector<std::string> parts, std::string_view separator)
{
    if (parts.size() > max_listed + 1) {
        parts[max_listed] = fmt::format("and {} more", parts.size() - max_listed);
        parts.resize(max_listed + 1);
    }
    return join(parts, separator);
}

} // namespace

std::string FailoverText::failed_probe(std::uint8_t rail, const plan::FailedProbe& probe) const
{
    const auto [from, to] = plan::port_pair_of(rail, probe.path);
    return fmt::format("a probe from {} to {} failed ({})", name_of(from), name_of(to),
                       moor::name_of(probe.symptom));
}

std::string FailoverText::path_fault(const PathFault& fault) const
{
    const rpc::PathEvent& event = fault.event;
    std::string ends;
    if (fault.is_located()) {
        ends = fmt::format("{} and {} other ports", name_of(fault.port), fault.paths);
    } else if (event.peer_port) {
        const auto [first, second] = std::minmax(event.port, *event.peer_port);
        ends = fmt::format("{} and {}", name_of(first), name_of(second));
    } else {
        ends = fmt::format("{} and {}", name_of(event.port), event.peer);
    }
    const std::string detail =
        event.detail.empty() ? "" : fmt::format(" ({})", event.detail.substr(0, event.detail.find('\n')));
    switch (event.cause) {
    case rpc::PathEvent::Cause::lost:
        return fmt::format("data was lost between {}{}", ends, detail);
    case rpc::PathEvent::Cause::silent:
        return fmt::format("traffic stalled between {}{}", ends, detail);
    case rpc::PathEvent::Cause::slow:
        return fmt::format("traffic is slow between {}{}", ends, detail);
    default:
        return fmt::format("a connection failed between {}{}", ends, detail);
    }
}

std::vector<std::string> FailoverText::path_faults(const std::vector<PathFault>& faults) const
{
    std::vector<std::string> causes;
    causes.reserve(faults.size());
    for (const PathFault& fault : faults) {
        causes.push_back(path_fault(fault));
    }
    return causes;
}

std::string FailoverText::moved(const std::vector<std::string>& causes,
                                const std::vector<plan::NicPort>& remaining) const
{
    return fmt::format("{}; traffic continues on {}", list_some(causes, "; "), interface_names(remaining));
}

std::string FailoverText::not_needed(const std::vector<std::string>& causes,
                                     const std::vector<plan::NicPort>& remaining) const
{
    return fmt::format("{}; the job has no need of it while it has {}", list_some(causes, "; "),
                       interface_names(remaining));
}

std::string FailoverText::reconnected(const std::vector<PathFault>& faults) const
{
    return list_some(path_faults(faults), "; ") + "; traffic continues on new connections";
}

std::string FailoverText::stayed(const std::vector<PathFault>& faults) const
{
    return list_some(path_faults(faults), "; ") + "; the job has no faster rail";
}

std::string FailoverText::stuck(const std::vector<PathFault>& faults) const
{
    return list_some(path_faults(faults), "; ") + "; new connections have failed on every rail";
}

std::string FailoverText::ports_enabled(const std::vector<plan::NicPort>& ports, bool is_in_use) const
{
    std::vector<std::string> names;
    names.reserve(ports.size());
    for (const plan::NicPort& port : ports) {
        names.push_back(name_of(port));
    }
    return fmt::format("{} {} again, and {}", list_some(names, ", "), names.size() == 1 ? "works" : "work",
                       is_in_use ? "the job has taken it back" : "the job has it standing by");
}

std::string FailoverText::unusable_rail(const ProbeOutcome& outcome) const
{
    const auto trial = outcome.failed_trials.begin();
    const std::string why =
        trial != outcome.failed_trials.end()
            ? fmt::format("{} cannot be opened: {}", name_of({trial->first, outcome.rail}), trial->second)
            : failed_probe(outcome.rail, outcome.failed_probes.front());
    return fmt::format("the job does without {}: {}", choice_.network_of(choice_.rail(outcome.rail)).name,
                       why);
}

std::string FailoverText::rail_works_now(std::uint8_t rail) const
{
    const plan::Rails::Secondary& secondary = choice_.rails().secondary.at(rail - 1);
    return fmt::format("{} works now, and the job has {}", choice_.network_of(choice_.rail(rail)).name,
                       secondary.is_active || secondary.is_preferred ? "taken it into use"
                                                                     : "it standing by");
}

std::string FailoverText::interface_names(const std::vector<plan::NicPort>& ports) const
{
    std::vector<std::string> names;
    for (const plan::NicPort& port : ports) {
        add_once(names, interface_at(port).short_name());
    }
    return list_some(names, ", ");
}

const plan::Interface& FailoverText::interface_at(const plan::NicPort& port) const
{
    return choice_.interface_at(choice_.rail(port.rail), port.node, port.nic);
}

std::string FailoverText::name_of(const plan::NicPort& port) const
{
    return fmt::format("{} on {}", interface_at(port).label(), layout_.name_of(port.node));
}

} // namespace moor::hub

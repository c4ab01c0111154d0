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

std::string FailoverText::rail_error(const rpc::RailError& error) const
{
    return fmt::format("{} failed for rank {}: {}", name_of(error.nic_port), error.rank,
                       error.text.substr(0, error.text.find('\n')));
}

std::string FailoverText::ports_disabled(const std::vector<std::string>& causes,
                                         const std::vector<plan::NicPort>& remaining, bool has_moved) const
{
    std::vector<std::string> names;
    for (const plan::NicPort& port : remaining) {
        add_once(names, interface_at(port).short_name());
    }
    return fmt::format("{}; {} {}", list_some(causes, "; "),
                       has_moved ? "traffic continues on" : "the job has no need of it while it has",
                       list_some(names, ", "));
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

std::string FailoverText::reconnecting(const rpc::RailError& error) const
{
    return rail_error(error) + "; traffic continues on new connections";
}

std::string FailoverText::fatal_rail_error(const rpc::RailError& error) const
{
    const NodeId node = layout_.placement.location_of(error.rank).node;
    return fmt::format("rank {} on {}: {}", error.rank, layout_.name_of(node), error.text);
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

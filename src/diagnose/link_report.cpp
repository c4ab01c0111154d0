#include "diagnose/link_report.hpp"

#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <algorithm>
#include <set>
#include <span>

namespace moor::diagnose {
namespace {

constexpr std::size_t max_ports_shown = 8;

std::string name_of_port(const PortView& end)
{
    return fmt::format("{} on {}", end.interface.label(), end.node);
}

std::string names_of_nodes(std::span<const PortView> ends)
{
    std::set<std::string> names;
    for (const PortView& end : ends) {
        names.insert(end.node);
    }
    return fold_names(std::vector(names.begin(), names.end()));
}

plan::Finding explain_outage(const Outage& outage, const std::vector<PortView>& suspects)
{
    const PortView& end = suspects.front();
    const std::string where = names_of_nodes(suspects);
    if (end.has_vanished) {
        return {"", fmt::format("{} has crashed, or has lost its power or its networks", where),
                fmt::format("`sinfo -R` and the console of {}; run again without it", where)};
    }
    if (suspects.size() > 2) {
        return {"", fmt::format("a switch that {} share", where), "`moorctl doctor` across those nodes"};
    }
    if (outage.cause == Outage::Cause::link_down) {
        return {"", outage.finding.cause, outage.finding.advice};
    }
    return {"",
            outage.is_certain
                ? fmt::format("a bad cable or switch port on {}; its partners reach other nodes", where)
                : "a bad cable at either end, or a switch or a route between them",
            fmt::format("`moorctl doctor` across {} and a third node; reseat or replace the cable", where)};
}

} // namespace

const plan::Interface& interface_of(const plan::NodeRecord& node, const plan::Nic& nic)
{
    const auto found = std::ranges::find(node.interfaces, nic.interface, &plan::Interface::short_name);
    if (found == node.interfaces.end()) {
        fail("the plan gives {} the interface {}, which it lacks", node.name, nic.interface);
    }
    return *found;
}

std::string summarize(const Outage& outage, const PortView& end, const PortView& partner)
{
    if (end.has_vanished) {
        return fmt::format("{} has vanished: it answers on no network", end.node);
    }
    if (outage.cause == Outage::Cause::link_down) {
        return fmt::format("{} {}", name_of_port(end), outage.finding.seen);
    }
    return outage.is_certain
               ? fmt::format("{} has fallen silent", name_of_port(end))
               : fmt::format("nothing passes between {} and {}", name_of_port(end), name_of_port(partner));
}

std::string describe_port_report(const rpc::NicReport& report)
{
    std::string text = report.state;
    for (const plan::FaultCode event : report.events) {
        if (const std::string seen = plan::describe_fault(event).seen; text.find(seen) == std::string::npos) {
            text += "; " + seen;
        }
    }
    return text + (report.risen_counters.empty()
                       ? "; no error counter rose"
                       : "; counters that rose: " + plan::describe_counters(report.risen_counters));
}

Incident incident_of(const Outage& outage, std::vector<PortView> suspects,
                     const std::optional<PortView>& healthy_peer, const std::string& diagnosis)
{
    std::string explanation = explain_outage(outage, suspects).text();
    explanation += "\n  MOOR_LINK_TIMEOUT sets how long a job waits";
    if (healthy_peer) {
        suspects.insert(suspects.begin() + 1, *healthy_peer);
    }
    if (!diagnosis.empty() && outage.cause == Outage::Cause::silent) {
        return incident_of(diagnosis, std::move(suspects));
    }
    return {outage.text, outage.age, std::move(suspects), explanation};
}

Incident incident_of(const std::string& message, std::vector<PortView> ends)
{
    const std::size_t break_at = std::min(message.find('\n'), message.size());
    return {message.substr(0, break_at), std::nullopt, std::move(ends), message.substr(break_at)};
}

std::string Incident::text(std::string_view consequence) const
{
    const std::size_t shown = std::min(ends.size(), max_ports_shown);
    std::vector<std::vector<std::string>> rows;
    for (const PortView& end : std::span(ends).first(shown)) {
        const std::string ranks = end.ranks.empty() ? "no rank" : format_ranks(end.ranks);
        rows.push_back({end.node, ranks, end.interface.label(), end.address ? end.address.host() : "",
                        end.report ? describe_port_report(*end.report) : "its agent does not answer"});
    }
    const std::span rest = std::span(ends).subspan(shown);
    return fmt::format("{}; {}{}{}{}{}", headline,
                       waited ? fmt::format("after {:.0f} s, ", seconds(*waited)) : "", consequence,
                       tabulate(rows), rest.empty() ? "" : "\n  and further ports on " + names_of_nodes(rest),
                       explanation);
}

} // namespace moor::diagnose

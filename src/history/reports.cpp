#include "history/reports.hpp"

#include "diagnose/json.hpp"
#include "history/times.hpp"
#include "util/strings.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>

#include <span>

namespace moor::history {
namespace {

using diagnose::Json;
using Rows = std::vector<std::vector<std::string>>;

// Fields may be added without raising it.
constexpr int history_version = 1;

struct RankingName {
    std::vector<Culprit> History::*culprits;
    const char* singular;
    const char* title;
    const char* help;
};

constexpr RankingName ranking_names[] = {
    {&History::cables, "cable", "cables, each named by its port on the node",
     "Jobs that the cable at this port has hurt."},
    {&History::ports, "port", "ports, for faults of their cables or their own",
     "Jobs that this port or its cable has hurt."},
    {&History::nodes, "node", "nodes, for faults of their ports or their own",
     "Jobs that this node or its ports have hurt."},
    {&History::suspects, "suspect", "suspects, which were at one end of a failed path and may be healthy",
     "Jobs in which this port was at one end of a failed path, and neither end could be blamed."},
};

std::vector<std::string> event_names(const Step& step)
{
    std::vector<std::string> names;
    for (const EventKind kind : step.events) {
        names.emplace_back(name_of(kind));
    }
    return names;
}

std::string table_of(std::string_view title, Rows rows, std::size_t all_rows)
{
    for (std::vector<std::string>& row : rows) {
        for (std::string& cell : row) {
            cell = printable(cell); // `tabulate` would keep a line break that two spaces follow
        }
    }
    const std::size_t hidden = all_rows - (rows.size() - 1);
    return fmt::format("\n{}:{}\n{}", title, tabulate(rows),
                       hidden > 0 ? fmt::format("  and {} more, which --all shows\n", hidden) : "");
}

std::string ranking_table(const History& history, const RankingName& name, std::size_t max_rows)
{
    const std::vector<Culprit>& culprits = history.*name.culprits;
    const bool has_ports = name.culprits != &History::nodes;
    Rows rows = {{"NODE", has_ports ? "PORT" : "", "JOBS", "STEPS", "ENDED", "LAST", "SEEN"}};
    for (const Culprit& culprit : std::span(culprits).first(std::min(max_rows, culprits.size()))) {
        rows.push_back({culprit.node, culprit.port, std::to_string(culprit.jobs),
                        std::to_string(culprit.steps), std::to_string(culprit.ended_steps),
                        format_time(culprit.last_time), culprit.last_seen});
    }
    return culprits.empty() ? "" : table_of(name.title, std::move(rows), culprits.size());
}

std::string steps_table(std::span<const Step> steps, std::size_t max_rows)
{
    Rows rows = {{"TIME", "STEP", "USER", "NAME", "NODES", "EVENTS", "MOVED TO", "CAUSE"}};
    for (const Step& one : steps.last(std::min(max_rows, steps.size()))) {
        const slurm::StepIdentity& step = one.step;
        const Event& event = one.event;
        rows.push_back({format_time(one.time),
                        step.job.empty() ? "-" : step.job + (step.step.empty() ? "" : ".") + step.step,
                        step.user.empty() ? std::to_string(one.uid) : step.user,
                        step.name.empty() ? "-" : step.name, one.nodes, join(event_names(one), ", "),
                        event.network.empty() ? "-" : fmt::format("{} on {}", event.provider, event.network),
                        event.cause});
    }
    return table_of("steps, with the latest last", std::move(rows), steps.size());
}

Json json_of_culprits(const std::vector<Culprit>& culprits)
{
    Json list = Json::array();
    for (const Culprit& culprit : culprits) {
        list.push_back({{"node", culprit.node},
                        {"port", culprit.port},
                        {"jobs", culprit.jobs},
                        {"steps", culprit.steps},
                        {"ended", culprit.ended_steps},
                        {"last_time", culprit.last_time},
                        {"last_seen", culprit.last_seen}});
    }
    return list;
}

Json json_of_step(const Step& step)
{
    Json blamed = Json::array();
    Json suspected = Json::array();
    for (const Fault& fault : step.event.faults) {
        (fault.is_certain ? blamed : suspected)
            .push_back({{"part", name_of(fault.part)},
                        {"node", fault.node},
                        {"port", fault.port},
                        {"seen", fault.seen}});
    }
    Json json = diagnose::json_of(step.step);
    json.update({{"uid", step.uid},
                 {"time", step.time},
                 {"nodes", step.nodes},
                 {"node_count", step.node_count},
                 {"events", event_names(step)},
                 {"provider", step.event.provider},
                 {"network", step.event.network},
                 {"cause", step.event.cause},
                 {"blamed", std::move(blamed)},
                 {"suspected", std::move(suspected)},
                 {"omitted", step.omitted_faults}});
    return json;
}

// The value has no control character, since the Ledger has escaped those.
std::string prometheus_label(std::string_view name, std::string_view value)
{
    std::string label = fmt::format("{}=\"", name);
    for (const char letter : value) {
        label += letter == '\\' || letter == '"' ? "\\" : "";
        label += letter;
    }
    return label + '"';
}

// Gauges, because the counts fall when a log is rotated or the window moves.
std::string prometheus_header(std::string_view metric, std::string_view help)
{
    return fmt::format("# HELP {0} {1}\n# TYPE {0} gauge\n", metric, help);
}

} // namespace

std::string history_text(const History& history, std::string_view source, std::size_t max_rows)
{
    if (history.steps.empty()) {
        return fmt::format("found no record of a network fault in {}\n", printable(source));
    }
    std::string text =
        fmt::format("found records of {} of {} in {}, from {} to {}\n",
                    quantity(history.steps.size(), "step"), quantity(history.jobs, "job"), printable(source),
                    format_time(history.steps.front().time), format_time(history.steps.back().time));
    for (const RankingName& name : ranking_names) {
        text += ranking_table(history, name, max_rows);
    }
    return text + steps_table(history.steps, max_rows);
}

std::string history_json(const History& history)
{
    Json head = {
        {"version", history_version}, {"jobs", history.jobs}, {"skipped_lines", history.skipped_lines}};
    for (const RankingName& name : ranking_names) {
        head[fmt::format("{}s", name.singular)] = json_of_culprits(history.*name.culprits);
    }
    // One step at a time, because a tree of JSON takes several times the memory of its text.
    std::string text = diagnose::one_line(head);
    text.pop_back();
    text += ",\"steps\":[";
    for (const Step& step : history.steps) {
        text += &step == history.steps.data() ? "" : ",";
        text += diagnose::one_line(json_of_step(step));
    }
    text += "]}\n";
    return text;
}

std::string history_prometheus(const History& history)
{
    std::string text;
    for (const RankingName& name : ranking_names) {
        const std::string metric = fmt::format("moor_history_{}_jobs", name.singular);
        text += prometheus_header(metric, name.help);
        for (const Culprit& culprit : history.*name.culprits) {
            text += fmt::format("{}{{{}{}}} {}\n", metric, prometheus_label("node", culprit.node),
                                culprit.port.empty() ? "" : "," + prometheus_label("port", culprit.port),
                                culprit.jobs);
        }
    }
    text += prometheus_header("moor_history_steps", "Steps that had this event.");
    for (std::size_t index = 0; index < names_of(EventKind{}).size(); index++) {
        const auto kind = static_cast<EventKind>(index);
        text += fmt::format("moor_history_steps{{{}}} {}\n", prometheus_label("event", name_of(kind)),
                            std::ranges::count_if(
                                history.steps, [&](const Step& step) { return step.events.contains(kind); }));
    }
    text += prometheus_header("moor_history_skipped_lines", "Lines of Moor's that held no whole record.");
    return text + fmt::format("moor_history_skipped_lines {}\n", history.skipped_lines);
}

} // namespace moor::history

#include "history/record_line.hpp"

#include "diagnose/read_json.hpp"
#include "os/system_log.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/parse_values.hpp"

#include <map>

namespace moor::history {
namespace {

using diagnose::Json;

// Fields may be added without raising it.
constexpr int record_version = 1;

// The headline has no semicolon, so the first of these in a line starts the record.
constexpr std::string_view record_marker = "; record={";

constexpr std::size_t max_headline_size = 100;
constexpr std::size_t max_read_size = 8 * max_line_size;
constexpr std::uint64_t end_of_year_9999 = 253'402'300'799;

// Faults that differ only in their nodes.
struct FaultGroup {
    Part part = Part::port;
    std::string nodes;
    std::string port;
    std::string seen;

    void fields(auto& visit)
    {
        visit("part", part);
        visit("nodes", nodes);
        visit("port", port);
        visit("seen", seen);
    }
};

// A record as JSON has it.
struct StoredRecord {
    Record record;
    std::vector<FaultGroup> blamed = {};
    std::vector<FaultGroup> suspected = {};
    int version = record_version;

    void fields(auto& visit)
    {
        visit("version", version);
        visit("id", record.id);
        visit("time", record.time);
        visit("event", record.event.kind);
        visit("blamed", blamed);
        visit("suspected", suspected);
        visit("omitted", record.omitted_faults);
        visit("uid", record.uid);
        record.step.fields(visit);
        visit("provider", record.event.provider);
        visit("network", record.event.network);
        visit("cause", record.event.cause);
        visit("node_count", record.node_count);
        visit("nodes", record.nodes);
    }
};

std::vector<FaultGroup> group_faults(const std::vector<Fault>& faults, bool are_certain)
{
    std::map<std::tuple<Part, std::string, std::string>, std::vector<std::string>> nodes_by_fault;
    for (const Fault& fault : faults) {
        if (fault.is_certain == are_certain) {
            std::string& name = nodes_by_fault[{fault.part, fault.port, fault.seen}].emplace_back(fault.node);
            std::ranges::replace_if(
                name, [](char letter) { return letter == ',' || letter == '[' || letter == ']'; }, '_');
        }
    }
    std::vector<FaultGroup> groups;
    for (const auto& [fault, nodes] : nodes_by_fault) {
        const auto& [part, port, seen] = fault;
        groups.push_back({part, fold_names(nodes), port, seen});
    }
    return groups;
}

void ungroup_faults(const std::vector<FaultGroup>& groups, bool are_certain, std::vector<Fault>& faults)
{
    for (const FaultGroup& group : groups) {
        diagnose::require_json(group.port.empty() == (group.part == Part::node), "a fault's port",
                               "given for just the cables and ports");
        for (std::string& node : unfold_names(group.nodes, max_faults - faults.size())) {
            diagnose::require_json(!node.empty(), "a fault's node", "named");
            faults.push_back({group.part, std::move(node), group.port, group.seen, are_certain});
        }
    }
}

std::string headline_of(std::string_view cause)
{
    std::string headline(cause.substr(0, std::min(cause.find_first_of(";\n"), max_headline_size)));
    std::ranges::replace_if(
        headline, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
    return headline;
}

std::string line_of(const Record& record)
{
    const StoredRecord stored = {record, group_faults(record.event.faults, true),
                                 group_faults(record.event.faults, false)};
    return fmt::format("uid {}: {}{}{}", record.uid, headline_of(record.event.cause), record_marker,
                       diagnose::one_line(diagnose::json_of(stored)).substr(1));
}

constexpr std::string_view ellipsis = "...";

// Keeps at most `size` bytes, and whole characters.
void cut_text(std::string& text, std::size_t size)
{
    if (text.size() <= size + ellipsis.size()) {
        return;
    }
    while (size > 0 && (text[size] & 0xc0) == 0x80) {
        size--;
    }
    text.resize(size);
    text += ellipsis;
}

// Keeps whole names and ranges: "n[1,3,5]" may become "n[1,3],...".
void cut_host_list(std::string& list, std::size_t size)
{
    if (list.size() <= size + ellipsis.size()) {
        return;
    }
    const std::size_t comma = list.rfind(',', size);
    list.resize(comma == std::string::npos ? 0 : comma);
    if (const std::size_t bracket = list.find_last_of("[]");
        bracket != std::string::npos && list[bracket] == '[') {
        list += ']';
    }
    list += list.empty() ? "" : ",";
    list += ellipsis;
}

// What a line may keep of a record: bytes of each text, and a number of faults.
struct Allowance {
    std::size_t nodes = 400;
    std::size_t cause = 300;
    std::size_t names = 100;
    std::size_t faults = max_faults;

    // Takes a little from whatever matters least. False if nothing is left.
    bool reduce()
    {
        const std::pair<std::size_t*, std::size_t> floors[] = {{&nodes, 60}, {&cause, 60}, {&names, 32},
                                                               {&faults, 1}, {&nodes, 0},  {&cause, 0},
                                                               {&names, 0},  {&faults, 0}};
        for (const auto& [amount, floor] : floors) {
            if (*amount > floor) {
                *amount = std::max(floor, *amount * 7 / 8);
                return true;
            }
        }
        return false;
    }
};

Record cut_to(Record record, const Allowance& allowance)
{
    Event& event = record.event;
    cut_host_list(record.nodes, allowance.nodes);
    cut_text(event.cause, allowance.cause);
    for (std::string* name : {&record.id, &record.step.job, &record.step.step}) {
        cut_text(*name, std::max<std::size_t>(allowance.names, 16));
    }
    for (std::string* name : {&record.step.user, &record.step.name, &event.provider, &event.network}) {
        cut_text(*name, allowance.names);
    }
    if (event.faults.size() > allowance.faults) {
        record.omitted_faults += event.faults.size() - allowance.faults;
        event.faults.resize(allowance.faults);
    }
    for (Fault& fault : event.faults) {
        cut_text(fault.seen, allowance.cause);
    }
    return record;
}

// Whether the line starts with "uid N: ", by itself or after Moor's tag, as every line that Moor logs does.
bool has_own_prefix(std::string_view line)
{
    static const std::string tag = fmt::format("{}[", os::syslog_tag);
    if (const std::size_t start = line.find(tag); start != std::string_view::npos) {
        return line.find("]: uid ", start) != std::string_view::npos;
    }
    return line.starts_with("uid ") && parse_integer(line.substr(4, line.find(": ") - 4));
}

} // namespace

std::string format_record(Record record)
{
    std::ranges::stable_sort(record.event.faults, std::greater(), &Fault::is_certain);
    Allowance allowance;
    record = cut_to(std::move(record), allowance);
    std::string line = line_of(record);
    while (line.size() > max_line_size && allowance.reduce()) {
        line = line_of(cut_to(record, allowance));
    }
    return line;
}

std::optional<Record> parse_record(std::string_view line)
{
    const std::size_t marker = line.find(record_marker);
    if (marker == std::string_view::npos && !has_own_prefix(line)) {
        return std::nullopt;
    }
    // rsyslog puts a repeated message in brackets.
    const std::size_t end = line.rfind('}');
    if (marker == std::string_view::npos || end == std::string_view::npos || end < marker ||
        end - marker > max_read_size) {
        fail("the line has no whole record");
    }
    const Json json = diagnose::parse_json(line.substr(0, end + 1).substr(marker + record_marker.size() - 1));
    diagnose::check_json_version(json, record_version);

    StoredRecord stored;
    diagnose::read_json(json, stored, "record");
    Record& record = stored.record;
    diagnose::require_json(!record.id.empty() && json.contains("event") && record.time > 0 &&
                               record.time <= end_of_year_9999,
                           "the record", "one with an id, an event and a time");
    ungroup_faults(stored.blamed, true, record.event.faults);
    ungroup_faults(stored.suspected, false, record.event.faults);
    std::ranges::sort(record.event.faults);
    return std::move(record);
}

} // namespace moor::history

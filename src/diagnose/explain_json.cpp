// Writes the explanation as a JSON report, and reads the job back from one.
#include "diagnose/candidate_fault.hpp"
#include "diagnose/explain.hpp"

#include "diagnose/json.hpp"
#include "diagnose/nic_usage.hpp"
#include "diagnose/probe_failure.hpp"
#include "planner/domains.hpp"
#include "planner/rejection.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"

#include <utility>

namespace moor::diagnose {
namespace {

// Fields may be added without raising the version: a reader skips unknown fields, and gives absent ones their
// defaults.
constexpr int report_version = 1;

// A report is nine levels deep. Copying a far deeper one would overflow the stack.
constexpr int max_depth = 64;

void require(bool holds, const std::string& where, const char* expected)
{
    if (!holds) {
        fail("{} is not {}", where, expected);
    }
}

template <class Value>
void read_json(const Json& json, Value& value, const std::string& where)
{
    if constexpr (WrittenAsText<Value>) {
        require(json.is_string(), where, "a string");
        const auto& text = json.get_ref<const std::string&>();
        const auto parsed = text.empty() ? Value{} : Value::parse(text);
        require(parsed.has_value(), where, "well formed");
        value = *parsed;
    } else if constexpr (NamedEnum<Value>) {
        const auto names = names_of(value);
        const auto found = std::ranges::find_if(names, [&](const char* name) { return json == name; });
        require(found != names.end(), where, "a word that this release knows");
        value = static_cast<Value>(found - names.begin());
    } else if constexpr (std::is_enum_v<Value>) {
        std::underlying_type_t<Value> number = 0;
        read_json(json, number, where);
        value = static_cast<Value>(number);
    } else if constexpr (is_a<Value, std::chrono::duration>) {
        std::uint32_t count = 0;
        read_json(json, count, where);
        value = Value(count);
    } else if constexpr (is_a<Value, std::optional>) {
        if (!json.is_null()) {
            read_json(json, value.emplace(), where);
        }
    } else if constexpr (is_a<Value, std::vector>) {
        require(json.is_array(), where, "a list");
        for (std::size_t index = 0; index < json.size(); ++index) {
            read_json(json[index], value.emplace_back(), fmt::format("{}[{}]", where, index));
        }
    } else if constexpr (std::is_same_v<Value, bool>) {
        require(json.is_boolean(), where, "true or false");
        value = json.get<bool>();
    } else if constexpr (std::is_integral_v<Value>) {
        require(json.is_number_unsigned() && std::in_range<Value>(json.get<std::uint64_t>()), where,
                "a whole number in range");
        value = json.get<Value>();
    } else if constexpr (std::is_same_v<Value, std::string>) {
        require(json.is_string(), where, "a string");
        value = json.get<std::string>();
    } else {
        require(json.is_object(), where, "an object");
        auto visit = [&](const char* name, auto& field) {
            if (const auto found = json.find(name); found != json.end()) {
                read_json(*found, field, where + "." + name);
            }
        };
        value.fields(visit);
        if constexpr (requires { value.check(); }) {
            value.check();
        }
    }
}

Json json_of_nodes(const planner::NetworkChoice& choice)
{
    Json nodes = Json::array();
    const auto uses = nic_uses(choice);
    for (std::size_t node = 0; node < uses.size(); ++node) {
        Json nics = Json::array();
        for (const NicUse& use : uses[node]) {
            nics.push_back({{"interface", use.interface},
                            {"device", use.device},
                            {"address", use.address.host()},
                            {"ranks", fold_numbers(use.ranks)},
                            {"cpus", use.cpus.text()}});
        }
        nodes.push_back({{"name", choice.job().nodes[node].name}, {"nics", std::move(nics)}});
    }
    return nodes;
}

std::string why_it_lost(const planner::NetworkChoice& choice, const planner::Candidate& candidate)
{
    if (const auto finding = diagnose_candidate(choice, candidate)) {
        return finding->seen;
    }
    if (const auto round = choice.outcome_of(candidate).round) {
        const plan::RoundResult& failed = choice.job().rounds[*round];
        return fmt::format("it would fail as {} did on {}", failed.provider, failed.network);
    }
    return candidate.why_ranked_lower.empty() ? "fallback=no" : candidate.why_ranked_lower;
}

bool is_secondary_rail(const planner::NetworkChoice& choice, const planner::Candidate& candidate)
{
    for (std::size_t rail = 1; rail < choice.rails().count(); ++rail) {
        if (&candidate == &choice.rail(rail)) {
            return true;
        }
    }
    return false;
}

// Every candidate that is not a rail, then everything that never was a candidate.
Json json_of_rejected(const planner::NetworkChoice& choice)
{
    Json rejected = Json::array();
    const auto add = [&](const std::string& provider, const std::string& subject, const std::string& reason) {
        rejected.push_back({{"provider", provider}, {"subject", subject}, {"reason", reason}});
    };
    for (const planner::Candidate& candidate : choice.ranking().candidates) {
        if (&candidate != choice.current() && !is_secondary_rail(choice, candidate)) {
            add(candidate.provider, choice.network_of(candidate).name, why_it_lost(choice, candidate));
        }
    }
    if (choice.is_ranked()) {
        for (const planner::Rejection& rejection : planner::rejections(choice.job(), choice.ranking())) {
            add("", rejection.subject, rejection.reason);
        }
    }
    return rejected;
}

Json parse_report(std::string_view text)
{
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
        fail("it is UTF-16, and JSON must be UTF-8");
    }
    try {
        return Json::parse(text, [](int depth, Json::parse_event_t, const Json&) {
            if (depth > max_depth) {
                fail("it is nested more than {} levels deep", max_depth);
            }
            return true;
        });
    } catch (const Json::exception& error) {
        const std::string_view reason = error.what();
        fail("it is not JSON: {}", reason.substr(reason.find("] ") + 2, 200));
    }
}

} // namespace

std::string explain_json(const planner::NetworkChoice& choice)
{
    constexpr const char* states[] = {"not probed", "proved", "failed"};
    Json secondary = Json::array();
    for (std::size_t rail = 1; rail < choice.rails().count(); ++rail) {
        secondary.push_back({{"provider", choice.rail(rail).provider},
                             {"network", choice.network_of(choice.rail(rail)).name},
                             {"active", choice.rails().is_active(rail)}});
    }
    const Json report = {
        {"version", report_version},
        {"state", states[static_cast<int>(choice.state())]},
        {"provider", choice.provider()},
        {"network", choice.current() != nullptr ? choice.network_of(*choice.current()).name : ""},
        {"message", choice.state() == planner::NetworkChoice::State::failed ? failure_message(choice)
                                                                            : fallback_warning(choice)},
        {"nodes", json_of_nodes(choice)},
        {"spares", std::move(secondary)},
        {"rejected", json_of_rejected(choice)},
        {"job", json_of(choice.job())},
    };
    return one_line(report);
}

plan::Job read_report(std::string_view json)
{
    const Json report = parse_report(json);
    if (!report.is_object() || !report.contains("version") || !report.contains("job")) {
        fail("it is not a report of Moor's: it lacks \"version\" or \"job\"");
    }
    int version = 0;
    read_json(report["version"], version, "version");
    if (version > report_version) {
        fail("it has version {}, and this release reads up to version {}", version, report_version);
    }
    plan::Job job;
    read_json(report["job"], job, "job");
    std::ranges::for_each(job.nodes, planner::rematch_domains);
    return job;
}

} // namespace moor::diagnose

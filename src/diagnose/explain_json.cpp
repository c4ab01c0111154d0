// Writes the explanation as a JSON report, and reads the job back from one.
#include "diagnose/candidate_fault.hpp"
#include "diagnose/explain.hpp"

#include "diagnose/nic_usage.hpp"
#include "diagnose/probe_failure.hpp"
#include "diagnose/read_json.hpp"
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

Json json_of_gpus(const NicUse& use)
{
    Json gpus = Json::array();
    for (const auto& [index, shared] : use.gpus) {
        gpus.push_back({{"index", index}, {"shared", json_of(shared)}});
    }
    return gpus;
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
            if (!use.gpus.empty()) {
                nics.back()["gpus"] = json_of_gpus(use);
            }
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

bool is_spare(const planner::NetworkChoice& choice, const planner::Candidate& candidate)
{
    for (std::size_t rail = 1; rail < choice.rails().count(); ++rail) {
        if (&candidate == &choice.rail(rail)) {
            return !choice.was_dead_at_start(rail);
        }
    }
    return false;
}

// Every candidate that is not a working rail, then everything that never was a candidate.
Json json_of_rejected(const planner::NetworkChoice& choice)
{
    Json rejected = Json::array();
    const auto add = [&](const std::string& provider, const std::string& subject, const std::string& reason) {
        rejected.push_back({{"provider", provider}, {"subject", subject}, {"reason", reason}});
    };
    for (const planner::Candidate& candidate : choice.ranking().candidates) {
        if (&candidate != choice.current() && !is_spare(choice, candidate)) {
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

} // namespace

std::string explain_json(const planner::NetworkChoice& choice)
{
    constexpr const char* states[] = {"not probed", "proved", "failed"};
    Json spares = Json::array();
    Json awaited = Json::array();
    for (std::size_t rail = 1; rail < choice.rails().count(); ++rail) {
        Json entry = {{"provider", choice.rail(rail).provider},
                      {"network", choice.network_of(choice.rail(rail)).name},
                      {"active", choice.rails().is_active(rail)}};
        if (choice.was_dead_at_start(rail)) {
            entry["preferred"] = choice.rails().is_preferred(rail);
            awaited.push_back(std::move(entry));
        } else {
            spares.push_back(std::move(entry));
        }
    }
    const Json report = {
        {"version", report_version},
        {"state", states[static_cast<int>(choice.state())]},
        {"provider", choice.provider()},
        {"network", choice.current() != nullptr ? choice.network_of(*choice.current()).name : ""},
        {"message", choice.state() == planner::NetworkChoice::State::failed ? failure_message(choice)
                                                                            : fallback_warning(choice)},
        {"nodes", json_of_nodes(choice)},
        {"gpu_path", json_of(choice.gpu_path())},
        {"spares", std::move(spares)},
        {"awaited", std::move(awaited)},
        {"rejected", json_of_rejected(choice)},
        {"job", json_of(choice.job())},
    };
    return one_line(report);
}

plan::Job read_report(std::string_view json)
{
    const Json report = parse_json(json);
    if (!report.is_object() || !report.contains("version") || !report.contains("job")) {
        fail("it is not a report of Moor's: it lacks \"version\" or \"job\"");
    }
    check_json_version(report, report_version);
    plan::Job job;
    read_json(report["job"], job, "job");
    std::ranges::for_each(job.nodes, planner::rematch_domains);
    return job;
}

} // namespace moor::diagnose

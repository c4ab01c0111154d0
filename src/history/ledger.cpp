#include "history/ledger.hpp"

#include "history/record_line.hpp"
#include "util/error.hpp"
#include "util/unicode.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace moor::history {
namespace {

using Place = std::pair<std::string, std::string>; // a node and a port

// The user is part of the key, because Slurm uses a job's id again. Outside Slurm, each hub has one job.
std::string job_key(const Record& record)
{
    return fmt::format("{} {}", record.uid, record.step.job.empty() ? "hub " + record.id : record.step.job);
}

// A step has a further hub for each job that it spawns.
std::string step_key(const Record& record)
{
    return fmt::format("{} {}", job_key(record),
                       record.step.step.empty() ? "hub " + record.id : record.step.step);
}

bool is_earlier(const Record& one, const Record& other)
{
    const auto order = [](const Record& record) {
        const Event& event = record.event;
        return std::tie(record.time, event.kind, record.step.job, record.step.step, record.id, event.cause,
                        event.network, event.faults);
    };
    return order(one) < order(other);
}

// A crashed node's ports fall silent before the hub knows that the node has gone.
void drop_ports_of_failed_nodes(std::vector<Fault>& faults)
{
    std::set<std::string> failed_nodes;
    for (const Fault& fault : faults) {
        if (fault.part == Part::node && fault.seen == vanished) {
            failed_nodes.insert(fault.node);
        }
    }
    std::erase_if(faults, [&](const Fault& fault) {
        return fault.part != Part::node && failed_nodes.contains(fault.node);
    });
}

Step merge_records(std::vector<Record> records)
{
    std::ranges::sort(records, is_earlier);
    records.erase(std::unique(records.begin(), records.end()), records.end());
    Step step = {records.front()};
    std::set<Fault> faults;
    for (const Record& record : records) {
        const Event& event = record.event;
        step.events.insert(event.kind);
        step.omitted_faults = std::max(step.omitted_faults, record.omitted_faults);
        if (event.kind > step.event.kind) {
            step.event.kind = event.kind;
            step.event.cause = event.cause;
        }
        if (!event.network.empty()) {
            step.event.provider = event.provider;
            step.event.network = event.network;
        }
        if (event.kind != EventKind::lost_standby) {
            faults.insert(event.faults.begin(), event.faults.end());
        }
    }
    step.event.faults.assign(faults.begin(), faults.end());
    drop_ports_of_failed_nodes(step.event.faults);
    return step;
}

// If a step's suspects include one that is known to fail, the others were only its peers.
void clear_peers(std::vector<Step>& steps)
{
    std::set<Place> known;
    for (const Step& step : steps) {
        for (const Fault& fault : step.event.faults) {
            if (fault.is_certain && fault.part != Part::node) {
                known.emplace(fault.node, fault.port);
            }
        }
    }
    const auto is_known = [&](const Fault& fault) { return known.contains({fault.node, fault.port}); };
    for (Step& step : steps) {
        std::vector<Fault>& faults = step.event.faults;
        std::set<Place> blamed;
        bool is_explained = false;
        for (const Fault& fault : faults) {
            if (fault.is_certain) {
                blamed.emplace(fault.node, fault.port);
            } else {
                is_explained = is_explained || is_known(fault);
            }
        }
        std::erase_if(faults, [&](const Fault& fault) {
            return !fault.is_certain && is_explained &&
                   (!is_known(fault) || blamed.contains({fault.node, fault.port}));
        });
    }
}

// Counts each step, and each job, once for a place. The steps must come oldest first.
class Tally {
public:
    void add(const Place& place, const Step& step, std::size_t job, const std::string& seen)
    {
        Entry& entry = entries_[place];
        if (std::exchange(entry.last_step, &step) == &step) {
            return;
        }
        entry.jobs.insert(job);
        entry.culprit.steps++;
        entry.culprit.ended_steps += step.event.kind >= EventKind::returned_errors ? 1 : 0;
        entry.culprit.last_time = step.time;
        entry.culprit.last_seen = seen;
    }

    std::vector<Culprit> ranking() const
    {
        std::vector<Culprit> culprits;
        for (const auto& [place, entry] : entries_) {
            Culprit& culprit = culprits.emplace_back(entry.culprit);
            std::tie(culprit.node, culprit.port) = place;
            culprit.jobs = entry.jobs.size();
        }
        std::ranges::stable_sort(culprits, std::greater(), [](const Culprit& culprit) {
            return std::tuple(culprit.jobs, culprit.ended_steps, culprit.steps);
        });
        return culprits;
    }

private:
    struct Entry {
        Culprit culprit;
        std::set<std::size_t> jobs;
        const Step* last_step = nullptr;
    };

    std::map<Place, Entry> entries_;
};

void rank_culprits(History& history)
{
    Tally cables;
    Tally ports;
    Tally nodes;
    Tally suspects;
    std::map<std::string, std::size_t> job_numbers;
    for (const Step& step : history.steps) {
        const std::size_t job = job_numbers.emplace(job_key(step), job_numbers.size()).first->second;
        for (const Fault& fault : step.event.faults) {
            const Place place = {fault.node, fault.port};
            if (!fault.is_certain) {
                suspects.add(place, step, job, fault.seen);
                continue;
            }
            if (fault.part == Part::cable) {
                cables.add(place, step, job, fault.seen);
            }
            if (fault.part != Part::node) {
                ports.add(place, step, job, fault.seen);
            }
            nodes.add({fault.node, ""}, step, job,
                      fault.port.empty() ? fault.seen : fault.port + " " + fault.seen);
        }
    }
    history.cables = cables.ranking();
    history.ports = ports.ranking();
    history.nodes = nodes.ranking();
    history.suspects = suspects.ranking();
    history.jobs = job_numbers.size();
}

} // namespace

void Ledger::add_line(std::string_view line)
{
    std::optional<Record> record;
    try {
        record = parse_record(line);
    } catch (const Error&) {
        skipped_lines_++;
    }
    if (!record || record->time < window_.since || record->time >= window_.until) {
        return;
    }
    // Two names that are shown alike must be one place, or Prometheus would refuse their two series.
    for (Fault& fault : record->event.faults) {
        fault.node = printable(fault.node);
        fault.port = printable(fault.port);
    }
    std::vector<Record>& records = records_[step_key(*record)];
    records.push_back(std::move(*record));
}

History Ledger::take_history()
{
    History history;
    history.skipped_lines = std::exchange(skipped_lines_, 0);
    history.steps.reserve(records_.size());
    while (!records_.empty()) {
        history.steps.push_back(merge_records(std::move(records_.extract(records_.begin()).mapped())));
    }
    std::ranges::sort(history.steps, is_earlier);
    clear_peers(history.steps);
    rank_culprits(history);
    return history;
}

} // namespace moor::history

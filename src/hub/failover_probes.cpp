// The switchboard's probes: of spare rails, of paths that ranks doubt, and of ports that seem repaired.
#include "hub/failover_manager.hpp"
#include "planner/failover_routes.hpp"
#include "util/log.hpp"

#include <fmt/core.h>

namespace moor::hub {
namespace {

// A port is held for twice as long with each strike, up to this many times.
constexpr int most_doublings = 7;

plan::Path reversed(const plan::Path& path)
{
    return {path.to, path.to_nic, path.from, path.from_nic};
}

} // namespace

// Only the lanes of the paths are opened, since a node's others may be down.
void FailoverManager::test(std::uint8_t rail, std::vector<plan::Path> paths,
                           std::function<void(const Verdict&)> judged)
{
    ProbeRound::Order order = {{}, std::move(paths), first_use_patience};
    order.provider = choice_.rail(rail).provider;
    std::map<NodeId, std::vector<std::uint8_t>> numbers;
    const auto renumber = [&](NodeId node, std::uint8_t& lane) {
        std::vector<std::uint8_t>& known = numbers[node];
        const std::size_t position = std::ranges::find(known, lane) - known.begin();
        if (known.empty()) {
            order.nodes.push_back(node);
        }
        if (position == known.size()) {
            known.push_back(lane);
            order.lanes[node].push_back(choice_.nics(choice_.rail(rail), node).at(lane));
        }
        lane = position;
    };
    for (plan::Path& path : order.paths) {
        renumber(path.from, path.from_nic);
        renumber(path.to, path.to_nic);
    }
    inquest_.request(std::move(order),
                     [numbers, judged = std::move(judged)](const std::vector<plan::Vote>& votes) {
                         Verdict verdict;
                         for (const plan::Vote& vote : votes) {
                             if (vote.trial) {
                                 verdict.trials[vote.node] = vote.trial->detail;
                             }
                             for (plan::FailedProbe probe : vote.probes) {
                                 probe.path.from_nic = numbers.at(probe.path.from).at(probe.path.from_nic);
                                 probe.path.to_nic = numbers.at(probe.path.to).at(probe.path.to_nic);
                                 verdict.probes.push_back(std::move(probe));
                             }
                         }
                         judged(verdict);
                     });
}

// This goes on while the ranks start. A rail that fails is tried again when the job has no other.
void FailoverManager::prove_spares()
{
    for (std::size_t rail = 1; rail < choice_.rails().count(); rail++) {
        if (((proved_ | being_proved_) & plan::bit(rail)) != 0 || is_pinned_) {
            continue;
        }
        std::vector<plan::Path> paths;
        for (std::uint32_t index = 0; index < roster_.size(); index++) {
            std::ranges::copy(choice_.paths_from(choice_.rail(rail), NodeId{index}),
                              std::back_inserter(paths));
        }
        being_proved_ |= plan::bit(rail);
        test(rail, paths, [this, rail, paths](const Verdict& verdict) { admit(rail, paths, verdict); });
    }
}

void FailoverManager::admit(std::uint8_t rail, const std::vector<plan::Path>& paths, const Verdict& verdict)
{
    being_proved_ &= ~plan::bit(rail);
    if (being_proved_ == 0) {
        roster_.broadcast(rpc::Kind::standby_rails_probed);
    }
    if (verdict.probes.empty() && verdict.trials.empty()) {
        std::vector<plan::NodePlan> nodes;
        for (std::uint32_t index = 0; index < roster_.size(); index++) {
            const plan::NodePlan node = choice_.node_plan(NodeId{index});
            nodes.push_back({node.name, {node.nic(rail, 0)}, {}, node.ports, node.probe_port});
        }
        vigil_.watch(rail, std::move(nodes), paths);
        proved_ |= plan::bit(rail);
        act_soon();
    } else {
        const std::string why =
            !verdict.trials.empty()
                ? fmt::format("{} cannot be opened: {}", name_of({verdict.trials.begin()->first, rail}),
                              verdict.trials.begin()->second)
                : describe(rail, verdict.probes.front());
        const std::string line =
            fmt::format("the job does without {}: {}", choice_.network_of(choice_.rail(rail)).name, why);
        if (choice_.rails().secondary[rail - 1].is_active) {
            tell(line);
        } else {
            vigil_.note(line);
        }
    }
    start_if_ready();
}

std::string FailoverManager::describe(std::uint8_t rail, const plan::FailedProbe& probe) const
{
    const auto [from, to] = plan::port_pair_of(rail, probe.path);
    return fmt::format("a probe from {} to {} failed ({})", name_of(from), name_of(to),
                       moor::name_of(probe.symptom));
}

void FailoverManager::start(std::function<void()> started)
{
    started_ = std::move(started);
    start_if_ready();
}

void FailoverManager::start_if_ready()
{
    const plan::Bits active = planner::route_around(choice_, ~plan::Bits{0}, {})->rails;
    if (started_ && (being_proved_ & active) == 0) {
        epoch_.routing.rails = proved_ & active;
        begin_epoch();
        std::exchange(started_, nullptr)();
        is_running_ = true;
        act_soon();
    }
}

// A path that the job could do without gets little patience. Any other is the inquest's.
void FailoverManager::on_doubt(const rpc::PathSuspect& doubt)
{
    const plan::Placement& placement = roster_.placement();
    for (const auto& [ours, theirs] :
         ways_between(placement.location_of(doubt.from), placement.location_of(doubt.to))) {
        if (!can_do_without({ours, theirs})) {
            inquest_.doubt(ours.rail, plan::path_between(ours, theirs), doubt.has_worked);
        } else if (Instant& tested = tested_[{ours, theirs}]; Clock::now() - tested >= proof_lasts) {
            tested = {};
        }
    }
    test_doubts();
}

void FailoverManager::suspect(std::uint8_t rail, const plan::Path& path)
{
    tested_[plan::port_pair_of(rail, path)] = {};
    test_doubts();
}

void FailoverManager::test_doubts()
{
    std::optional<std::uint8_t> rail;
    std::vector<plan::Path> paths;
    std::map<NodeId, int> loads;
    for (auto& [ends, tested] : tested_) {
        const auto& [from, to] = ends;
        if (!is_testing_doubts_ && tested == Instant{} && from.rail == rail.value_or(from.rail) &&
            loads[from.node]++ < paths_per_node && loads[to.node]++ < paths_per_node) {
            rail = from.rail;
            tested = Clock::now();
            paths.push_back(plan::path_between(from, to));
        }
    }
    if (!rail) {
        return;
    }
    is_testing_doubts_ = true;
    test(*rail, paths, [this, rail = *rail, paths](const Verdict& verdict) {
        if (verdict.trials.empty()) {
            weigh(rail, paths, verdict);
        }
        is_testing_doubts_ = false;
        test_doubts();
    });
}

// One failure may only mean that a prober was starved of CPU.
void FailoverManager::weigh(std::uint8_t rail, const std::vector<plan::Path>& paths, const Verdict& verdict)
{
    for (const plan::Path& path : paths) {
        const plan::PortPair way = plan::port_pair_of(rail, path);
        const auto& [from, to] = way;
        const auto probe = std::ranges::find(verdict.probes, path, &plan::FailedProbe::path);
        const bool has_failed_before = failed_once_.erase(way) != 0;
        if (probe == verdict.probes.end()) {
            vigil_.vouch(rail, path);
        } else if (!is_in_use(from) || !is_in_use(to)) {
            continue;
        } else if (!can_do_without({from, to})) {
            inquest_.suspect(rail, path);
        } else if (!has_failed_before) {
            failed_once_.insert(way);
            tested_[way] = {};
        } else {
            put_out(from, describe(rail, *probe), to);
            put_out(to, describe(rail, *probe), from);
        }
    }
}

// A port that is out waits for its probe, once the vigil finds no fault in it.
void FailoverManager::hold(const plan::NicPort& port)
{
    History& history = ports_.at(port);
    history.is_due = false;
    history.timer = {};
    if (!history.is_faulty && !(choice_.opaque() && port.rail == 0)) {
        history.timer = loop_.after(link_timeout_ / 4 * (1 << std::min(history.strikes - 1, most_doublings)),
                                    [this, &history] {
                                        history.is_due = true;
                                        act_soon();
                                    });
    }
}

std::optional<plan::Path> FailoverManager::path_to_prove(const plan::NicPort& port) const
{
    const auto is_faulty = [this](const plan::NicPort& other) {
        return ports_.contains(other) && ports_.at(other).is_faulty;
    };
    if (const auto& partner = ports_.at(port).partner; partner && !is_faulty(*partner)) {
        return plan::path_between(port, *partner);
    }
    for (const plan::Path& path : choice_.paths_from(choice_.rail(port.rail), port.node)) {
        if (path.from_nic == port.nic && !is_faulty({path.to, port.rail, path.to_nic}) &&
            (port.rail != 0 || !choice_.crosses_subnets(path))) {
            return path;
        }
    }
    return std::nullopt;
}

void FailoverManager::test_due_ports()
{
    struct Batch {
        std::vector<plan::Path> paths;
        std::map<plan::NicPort, int> strikes; // a port that has failed again meanwhile has more
    };
    std::map<std::uint8_t, Batch> batches;
    for (auto& [port, history] : ports_) {
        if (is_pinned_ || !std::exchange(history.is_due, false)) {
            continue;
        }
        if (const auto path = path_to_prove(port)) {
            Batch& batch = batches[port.rail];
            batch.paths.insert(batch.paths.end(), {*path, reversed(*path)});
            batch.strikes[port] = history.strikes;
        } else {
            hold(port);
        }
    }
    for (auto& [number, batch] : batches) {
        test(number, std::move(batch.paths),
             [this, rail = number, strikes = batch.strikes](const Verdict& verdict) {
                 Ports failed;
                 for (const plan::FailedProbe& probe : verdict.probes) {
                     const auto [from, to] = plan::port_pair_of(rail, probe.path);
                     failed.insert({from, to});
                 }
                 for (const auto& [port, earlier] : strikes) {
                     History& history = ports_.at(port);
                     if (history.strikes != earlier || !history.is_out) {
                         continue;
                     }
                     const bool has_failed = failed.contains(port) || verdict.trials.contains(port.node);
                     history.strikes += has_failed ? 1 : 0;
                     if (has_failed || !verdict.trials.empty()) {
                         hold(port);
                     } else {
                         restore(port);
                     }
                 }
             });
    }
}

} // namespace moor::hub

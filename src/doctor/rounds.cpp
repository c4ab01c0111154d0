#include "doctor/rounds.hpp"

#include "doctor/analysis.hpp"
#include "doctor/pairing.hpp"
#include "doctor/path_bench.hpp"
#include "os/port_lock.hpp"
#include "planner/candidates.hpp"
#include "rpc/step_config.hpp"
#include "slurm/allocation.hpp"
#include "survey/nic_health.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

#include <random>
#include <thread>

namespace moor::doctor {
namespace {

constexpr std::uint32_t most_second_opinions = 12;
constexpr std::uint32_t rounds_to_lose_hope = 8; // weighing all that was measured grows costly
constexpr int bursts = 10;

// Datagrams may queue behind a rate limit. They count as lost once none has come for this long.
constexpr auto time_for_stragglers = std::chrono::milliseconds(100);

// From the leader to a node. With no site, the rounds are over; with no partner, the node reads its counters.
struct Errand {
    std::optional<BenchEndpoint> site = {};
    std::optional<std::uint32_t> partner = {};
    std::uint64_t token = 0;
    bool is_idle = false;

    void fields(auto& visit) { visit.all(site, partner, token, is_idle); }
};

struct Answer {
    std::optional<Measurement> measurement = {};
    std::vector<plan::ErrorCounter> counters = {};

    void fields(auto& visit) { visit.all(measurement, counters); }
};

struct Greeting {
    plan::FabricAddress fabric = {};
    plan::FabricAddress datagrams = {};
    std::string trouble = {};

    void fields(auto& visit) { visit.all(fabric, datagrams, trouble); }
};

// What each node does, the leader too.
class Runner {
public:
    Runner(NodeGroup& party, const plan::Job& own, Duration patience)
        : party_(party), own_(own), patience_(patience)
    {
    }

    Answer run(Errand errand)
    {
        if (errand.is_idle) {
            return {};
        }
        BenchEndpoint& site = *errand.site;
        if (!errand.partner) {
            const auto& interfaces = own_.nodes[0].interfaces;
            return {{},
                    survey::read_counters(
                        *std::ranges::find(interfaces, site.nic.interface, &plan::Interface::short_name))};
        }
        const auto step = slurm::Allocation::from(os::own_environment()).step;
        const Ports reserved = step ? step->reserved_ports : Ports{};
        site.ports = own_.policy.ports ? Ports{*own_.policy.ports} : reserved;
        return {measure(site, *errand.partner, errand.token)};
    }

private:
    // The two take turns, so that each has the path to itself.
    std::optional<Measurement> measure(const BenchEndpoint& site, std::uint32_t partner, std::uint64_t token)
    {
        std::optional<PathBench> gauge;
        Greeting own;
        try {
            own.fabric = gauge.emplace(site, patience_).address();
        } catch (const Error& error) {
            own.trouble = error.what();
        }
        LossCounter counter(site);
        own.datagrams = counter.address();
        const Greeting other = party_.swap(partner, own);

        Measurement measurement = {partner, party_.self()};
        if (!own.trouble.empty() || !other.trouble.empty()) {
            measurement.outcome = Outcome::failed;
            measurement.detail = own.trouble.empty() ? other.trouble : own.trouble;
            return measurement;
        }
        gauge->meet(other.fabric, token);
        const auto serve = [&] { gauge->serve(); };
        if (party_.self() > partner && party_.swap(partner, Outcome::measured, serve) == Outcome::silent) {
            return std::nullopt; // the answers failed, if the questions did not
        }
        gauge->measure(measurement);
        if (party_.self() < partner) {
            party_.swap(partner, measurement.outcome, serve);
            if (measurement.outcome == Outcome::silent) {
                return measurement;
            }
        }
        party_.swap(partner, true, serve);
        gauge.reset();
        if (!own.datagrams.empty() && !other.datagrams.empty()) {
            count_losses(counter, other.datagrams, token, measurement);
        }
        return measurement;
    }

    void count_losses(LossCounter& counter, const plan::FabricAddress& to, std::uint64_t token,
                      Measurement& measurement)
    {
        std::uint32_t all = 0;
        std::uint32_t arrived = 0;
        for (int burst = 0; burst < bursts; burst++) {
            all += party_.swap(measurement.from, counter.send_burst(to, token));
            arrived = counter.collect(token);
        }
        for (std::uint32_t before = all; arrived < all && arrived != before;) {
            std::this_thread::sleep_for(time_for_stragglers);
            before = std::exchange(arrived, counter.collect(token));
        }
        if (arrived > 0) { // otherwise a firewall drops UDP, which the provider has done without
            measurement.datagrams = all;
            measurement.lost = all - std::min(arrived, all);
        }
    }

    NodeGroup& party_;
    const plan::Job& own_;
    Duration patience_;
};

class Leader {
public:
    Leader(NodeGroup& party, Runner& runner, const Options& orders, Report& report)
        : party_(party), runner_(runner), orders_(orders), report_(report)
    {
    }

    // Tries the best network that two nodes can open, though others cannot: one dead port hides no slow one.
    void lead(const plan::Job& job, const std::vector<std::vector<std::string>>& unopened)
    {
        const planner::Ranking ranking = planner::rank_candidates(job);
        for (const planner::Candidate& candidate : ranking.candidates) {
            const planner::Network& network = ranking.networks[candidate.network];
            for (std::size_t lane = 0; choose_sites(job, network, candidate, lane, unopened); lane++) {
                if (nodes_.size() > 1) {
                    run_trial();
                }
            }
            if (!report_.trials.empty()) {
                return;
            }
        }
    }

private:
    // False if no node has that many lanes.
    bool choose_sites(const plan::Job& job, const planner::Network& network,
                      const planner::Candidate& candidate, std::size_t lane,
                      const std::vector<std::vector<std::string>>& unopened)
    {
        trial_ = {candidate.provider, network.name, std::vector<TrialNic>(job.nodes.size())};
        sites_.assign(job.nodes.size(), {});
        nodes_.clear();
        bool has_lane = false;
        for (std::uint32_t index = 0; index < job.nodes.size(); index++) {
            if (lane >= network.members_on(index).size()) {
                continue;
            }
            has_lane = true;
            const plan::NodeRecord& node = job.nodes[index];
            const planner::NetworkMember& member = network.members_on(index)[lane];
            const plan::Interface& interface = member.interface_in(node);
            const plan::ProviderStack* stack = node.stack(candidate.provider);
            const plan::InterfaceDomain* access =
                stack != nullptr ? stack->domain_on(member.interface) : nullptr;
            const IpAddress address = candidate.opaque ? IpAddress{} : member.address_in(node);
            if (access != nullptr && interface.state == plan::LinkState::up &&
                (address || candidate.opaque) &&
                std::ranges::count(unopened[index], candidate.provider) == 0) {
                sites_[index] = {candidate.provider,
                                 {interface.short_name(), access->domain, address, interface.index}};
                trial_.nics[index] = {interface.label(), interface.mtu, interface.speed};
                nodes_.push_back(index);
            }
        }
        return has_lane;
    }

    void run_trial()
    {
        const std::vector<Answer> before = read_counters();
        const std::uint32_t rounds = std::min(orders_.rounds, rounds_for_all(nodes_.size()));
        std::ranges::shuffle(nodes_, std::mt19937_64(rpc::random_number())); // neighbours share a switch
        std::vector<std::uint32_t> hopeless;
        for (std::uint32_t round = 0; round < rounds; round++) {
            std::vector<Pair> pairs = pairs_in_round(nodes_, round);
            if (round < rounds_to_lose_hope) {
                hopeless = hopeless_nodes(trial_);
            }
            std::erase_if(pairs, [&](const Pair& pair) {
                return std::ranges::binary_search(hopeless, pair.first) ||
                       std::ranges::binary_search(hopeless, pair.second);
            });
            run_round(pairs, fmt::format("round {} of {}", round + 1, rounds));
        }
        for (std::uint32_t attempt = 0; attempt < most_second_opinions; attempt++) {
            run_round(second_opinions(trial_, attempt), "measuring suspects again");
        }
        const std::vector<Answer> after = read_counters();
        for (const std::uint32_t node : nodes_) {
            trial_.nics[node].risen = plan::counters_that_rose(before[node].counters, after[node].counters);
        }
        std::ranges::move(analyse(trial_, report_.names()), std::back_inserter(report_.problems));
        report_.trials.push_back(std::move(trial_));
    }

    std::vector<Answer> read_counters()
    {
        std::vector<Errand> errands(sites_.size(), {BenchEndpoint{}, {}, 0, true});
        for (const std::uint32_t node : nodes_) {
            errands[node] = {sites_[node]};
        }
        return send_out(errands);
    }

    void run_round(const std::vector<Pair>& pairs, const std::string& title)
    {
        if (pairs.empty()) {
            return;
        }
        if (orders_.shows_progress) {
            report(fmt::format("doctor: {} on {}: {}", trial_.provider, trial_.network, title));
        }
        std::vector<Errand> errands(sites_.size(), {BenchEndpoint{}, {}, 0, true});
        for (const auto& [one, other] : pairs) {
            const std::uint64_t token = rpc::random_number();
            errands[one] = {sites_[one], other, token};
            errands[other] = {sites_[other], one, token};
        }
        for (Answer& answer : send_out(errands)) {
            if (answer.measurement) {
                trial_.measurements.push_back(std::move(*answer.measurement));
            }
        }
    }

    std::vector<Answer> send_out(const std::vector<Errand>& errands)
    {
        return party_.gather(runner_.run(party_.scatter(errands)));
    }

    NodeGroup& party_;
    Runner& runner_;
    const Options& orders_;
    Report& report_;
    Trial trial_;
    std::vector<BenchEndpoint> sites_; // by node
    std::vector<std::uint32_t> nodes_; // that have a site
};

} // namespace

void lead_rounds(NodeGroup& party, const Options& orders, const plan::Job& own, const plan::Job& all,
                 const std::vector<std::vector<std::string>>& unopened, Report& report)
{
    Runner runner(party, own, orders.timeout);
    Leader(party, runner, orders, report).lead(all, unopened);
    party.scatter(std::vector<Errand>(party.size()));
}

void follow_rounds(NodeGroup& party, const Options& orders, const plan::Job& own)
{
    Runner runner(party, own, orders.timeout);
    for (Errand errand; (errand = party.scatter<Errand>({})).site;) {
        party.gather(runner.run(errand));
    }
}

} // namespace moor::doctor

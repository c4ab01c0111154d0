#include "doctor/rounds.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "boot/allocation.hpp"
#include "boot/ports.hpp"
#include "boot/step.hpp"
#include "doctor/gauge.hpp"
#include "doctor/judge.hpp"
#include "doctor/pairing.hpp"
#include "plan/candidate.hpp"
#include "survey/port_watch.hpp"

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
    std::optional<Site> site = {};
    std::optional<std::uint32_t> partner = {};
    std::uint64_t token = 0;
    bool is_idle = false;

    void fields(auto& visit) { visit.all(site, partner, token, is_idle); }
};

struct Answer {
    std::optional<Measurement> measurement = {};
    std::vector<plan::Counter> counters = {};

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
    Runner(Party& party, const plan::Job& own, Duration patience)
        : party_(party), own_(own), patience_(patience)
    {
    }

    Answer run(Errand errand)
    {
        if (errand.is_idle) {
            return {};
        }
        Site& site = *errand.site;
        if (!errand.partner) {
            const auto& interfaces = own_.nodes[0].interfaces;
            return {{},
                    survey::read_counters(
                        *std::ranges::find(interfaces, site.lane.interface, &plan::Interface::title))};
        }
        const auto step = boot::Allocation::in(boot::own_environment()).step;
        const plan::Ports reserved = step ? step->reserved_ports : plan::Ports{};
        site.ports = own_.policy.ports ? plan::Ports{*own_.policy.ports} : reserved;
        return {measure(site, *errand.partner, errand.token)};
    }

private:
    // The two take turns, so that each has the path to itself.
    std::optional<Measurement> measure(const Site& site, std::uint32_t partner, std::uint64_t token)
    {
        std::optional<Gauge> gauge;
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

    Party& party_;
    const plan::Job& own_;
    Duration patience_;
};

class Leader {
public:
    Leader(Party& party, Runner& runner, const Orders& orders, Report& report)
        : party_(party), runner_(runner), orders_(orders), report_(report)
    {
    }

    // Tries the best network that two nodes can open, though others cannot: one dead port hides no slow one.
    void lead(const plan::Job& job, const std::vector<std::vector<std::string>>& unopened)
    {
        const plan::Ranking ranking = plan::rank_candidates(job);
        for (const plan::Candidate& candidate : ranking.candidates) {
            const plan::Network& network = ranking.networks[candidate.network];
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
    bool choose_sites(const plan::Job& job, const plan::Network& network, const plan::Candidate& candidate,
                      std::size_t lane, const std::vector<std::vector<std::string>>& unopened)
    {
        trial_ = {candidate.provider, network.name, std::vector<Port>(job.nodes.size())};
        sites_.assign(job.nodes.size(), {});
        nodes_.clear();
        bool has_lane = false;
        for (std::uint32_t index = 0; index < job.nodes.size(); index++) {
            if (lane >= network.on(index).size()) {
                continue;
            }
            has_lane = true;
            const plan::NodeRecord& node = job.nodes[index];
            const plan::Member& member = network.on(index)[lane];
            const plan::Interface& interface = member.in(node);
            const plan::Stack* stack = node.stack(candidate.provider);
            const plan::Access* access = stack != nullptr ? stack->access_to(member.interface) : nullptr;
            const plan::IpAddress address = candidate.opaque ? plan::IpAddress{} : member.address_in(node);
            if (access != nullptr && interface.state == plan::LinkState::up &&
                (address || candidate.opaque) &&
                std::ranges::count(unopened[index], candidate.provider) == 0) {
                sites_[index] = {candidate.provider,
                                 {interface.title(), access->domain, address, interface.index}};
                trial_.ports[index] = {interface.label(), interface.mtu, interface.speed};
                nodes_.push_back(index);
            }
        }
        return has_lane;
    }

    void run_trial()
    {
        const std::vector<Answer> before = read_counters();
        const std::uint32_t rounds = std::min(orders_.rounds, rounds_for_all(nodes_.size()));
        std::ranges::shuffle(nodes_, std::mt19937_64(boot::random_number())); // neighbours share a switch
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
            trial_.ports[node].risen = plan::counters_that_rose(before[node].counters, after[node].counters);
        }
        std::ranges::move(judge(trial_, report_.names()), std::back_inserter(report_.complaints));
        report_.trials.push_back(std::move(trial_));
    }

    std::vector<Answer> read_counters()
    {
        std::vector<Errand> errands(sites_.size(), {Site{}, {}, 0, true});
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
        std::vector<Errand> errands(sites_.size(), {Site{}, {}, 0, true});
        for (const auto& [one, other] : pairs) {
            const std::uint64_t token = boot::random_number();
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

    Party& party_;
    Runner& runner_;
    const Orders& orders_;
    Report& report_;
    Trial trial_;
    std::vector<Site> sites_;          // by node
    std::vector<std::uint32_t> nodes_; // that have a site
};

} // namespace

void lead_rounds(Party& party, const Orders& orders, const plan::Job& own, const plan::Job& all,
                 const std::vector<std::vector<std::string>>& unopened, Report& report)
{
    Runner runner(party, own, orders.patience);
    Leader(party, runner, orders, report).lead(all, unopened);
    party.scatter(std::vector<Errand>(party.size()));
}

void follow_rounds(Party& party, const Orders& orders, const plan::Job& own)
{
    Runner runner(party, own, orders.patience);
    for (Errand errand; (errand = party.scatter<Errand>({})).site;) {
        party.gather(runner.run(errand));
    }
}

} // namespace moor::doctor

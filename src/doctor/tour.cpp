#include "doctor/tour.hpp"

#include "agent/pinboard.hpp"
#include "agent/rehearsal.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "boot/ports.hpp"
#include "boot/step.hpp"
#include "doctor/checkup.hpp"
#include "doctor/gauge.hpp"
#include "doctor/judge.hpp"
#include "doctor/pairing.hpp"
#include "doctor/party.hpp"
#include "plan/diagnosis.hpp"
#include "plan/merit.hpp"
#include "survey/port_watch.hpp"
#include "survey/survey.hpp"

#include <random>
#include <set>
#include <thread>

namespace moor::doctor {
namespace {

constexpr std::uint32_t most_second_opinions = 12;
constexpr std::uint32_t rounds_to_lose_hope = 8; // weighing all that was measured grows costly
constexpr int bursts = 10;

// Datagrams may queue behind a rate limit. They count as lost once none has come for this long.
constexpr auto time_for_stragglers = std::chrono::milliseconds(100);

// From the leader to a node. With no site, the tour is over; with no partner, the node reads its counters.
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
        const auto reserved = boot::variable(boot::own_environment(), "SLURM_STEP_RESV_PORTS");
        site.ports = own_.policy.ports ? plan::Ports{*own_.policy.ports}
                                       : boot::parse_port_list(reserved.value_or(""));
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

// The launcher's network if it is known, and otherwise all but the one that a job would take.
std::vector<std::string> interfaces_for_talking()
{
    const plan::Inventory inventory =
        survey::read_node({}, agent::launcher_addresses(boot::own_environment()));
    const auto best = plan::first_choice(inventory.interfaces, {}, 2);
    std::vector<std::string> management;
    std::vector<std::string> others;
    for (const plan::Interface& interface : inventory.interfaces) {
        if (plan::is_eligible(interface, true) && plan::is_configured(interface) &&
            interface.state == plan::LinkState::up &&
            (interface.management || std::ranges::count(best, &interface) == 0)) {
            (interface.management ? management : others).push_back(interface.name);
        }
    }
    return management.empty() ? others : management;
}

// What only the nodes together show, such as an address that two of them have.
void check_together(Report& report, const plan::Choice& choice)
{
    std::set<std::string> explained;
    for (const Complaint& complaint : report.complaints) {
        if (complaint.severity == Severity::fault &&
            (complaint.check == "network" || complaint.check == "limits")) {
            explained.insert(complaint.nodes.begin(), complaint.nodes.end());
        }
    }
    Complaint complaint = {Severity::fault, "network", {}, {}};
    for (std::size_t node = 0; node < report.nodes.size(); node++) {
        const bool was_tried = !report.trials.empty() && !report.trials[0].ports[node].label.empty();
        if (!was_tried && !explained.contains(report.nodes[node].node)) {
            complaint.nodes.push_back(report.nodes[node].node);
        }
    }
    const std::vector<plan::Finding> obstacles = obstacles_of(choice);
    if (explained.empty() && (choice.current() == nullptr || !obstacles.empty())) {
        complaint.finding = choice.current() == nullptr ? plan::Finding{plan::failure(choice)} : obstacles[0];
        complaint.nodes = complaint.nodes.empty() ? report.names() : complaint.nodes;
    } else if (!complaint.nodes.empty() && !report.trials.empty()) {
        complaint.finding = {fmt::format("the node cannot use {} on {}, as others do",
                                         report.trials[0].provider, report.trials[0].network),
                             "", "mend the other faults, and run doctor again"};
    } else {
        return;
    }
    report.complaints.push_back(std::move(complaint));
}

// A launcher's options count where doctor was given none.
void adopt_wishes(plan::PolicySources& sources, std::vector<std::string> plugin_arguments)
{
    const boot::Wishes wishes = boot::own_wishes();
    sources.iface = sources.iface ? sources.iface : wishes.iface;
    sources.provider = sources.provider ? sources.provider : wishes.provider;
    if (sources.site.empty()) {
        sources.site = std::move(plugin_arguments);
    }
}

std::vector<std::string> providers_that_failed(const plan::Choice& rehearsal)
{
    std::vector<std::string> providers;
    for (const plan::Round& round : rehearsal.job().rounds) {
        providers.push_back(round.provider);
    }
    std::erase(providers, rehearsal.provider()); // it failed on another network
    return providers;
}

std::optional<Report> take_part(Party& party, const Orders& orders, const survey::SlurmSetup& slurm,
                                const plan::Choice& rehearsal)
{
    Checkup checkup = {party.node_name()};
    check_slurm(checkup, slurm);
    check_node(checkup, rehearsal);
    plan::NodeRecord record = rehearsal.job().nodes[0];
    record.name = checkup.node;
    Report report = {party.gather(checkup)};
    std::vector<plan::NodeRecord> records = party.gather(record);
    const auto unopened = party.gather(providers_that_failed(rehearsal));

    Runner runner(party, rehearsal.job(), orders.patience);
    if (!party.leads()) {
        for (Errand errand; (errand = party.scatter<Errand>({})).site;) {
            party.gather(runner.run(errand));
        }
        return std::nullopt;
    }
    report.complaints = compare_facts(report.nodes);
    for (const Checkup& node : report.nodes) {
        report.complaints.insert(report.complaints.end(), node.complaints.begin(), node.complaints.end());
    }
    if (party.size() > 1) {
        const plan::Choice choice({rehearsal.job().policy,
                                   plan::Placement::blocks(std::vector<int>(party.size(), 1)),
                                   std::move(records)});
        Leader(party, runner, orders, report).lead(choice.job(), unopened);
        party.scatter(std::vector<Errand>(party.size()));
        check_together(report, choice);
    }
    report.complaints = fold_complaints(std::move(report.complaints));
    return report;
}

} // namespace

std::optional<Report> examine(Orders orders)
{
    const survey::SlurmSetup slurm = survey::read_slurm_setup();
    adopt_wishes(orders.sources, slurm.plugin_arguments);
    const plan::Choice rehearsal =
        agent::rehearse_choice(orders.sources, "the node"); // so that findings fold

    // What the user has selected is what is examined, and not what the doctors talk over.
    std::ranges::for_each(plan::libfabric_filters, unsetenv);
    if (!rehearsal.job().policy.errors.empty()) {
        unsetenv(settings::ports.name);
    }
    Party party(interfaces_for_talking());
    std::optional<Report> report;
    try {
        report = party.takes_part() ? take_part(party, orders, slurm, rehearsal) : std::nullopt;
    } catch (const Error& error) {
        Party::abort(error.what());
    }
    party.leave();
    return report;
}

} // namespace moor::doctor

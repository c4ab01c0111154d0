#include "doctor/rounds.hpp"

#include "doctor/analysis.hpp"
#include "doctor/pairing.hpp"
#include "doctor/path_bench.hpp"
#include "os/environment.hpp"
#include "os/port_lock.hpp"
#include "os/random.hpp"
#include "planner/candidates.hpp"
#include "slurm/allocation.hpp"
#include "survey/nic_health.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

#include <random>
#include <thread>

namespace moor::doctor {
namespace {

constexpr std::uint32_t max_retries = 12;
constexpr int bursts = 10;

// Later rounds do not look for dead nodes, because analysing all measurements so far grows costly.
constexpr std::uint32_t rounds_to_find_dead_nodes = 8;

// Datagrams may queue behind a rate limit. They count as lost once none has come for this long.
constexpr auto time_for_late_datagrams = std::chrono::milliseconds(100);

// What the leader tells a node to do in one round. With no endpoint, the rounds are over. With no partner,
// the node reads its error counters.
struct RoundOrder {
    std::optional<BenchEndpoint> endpoint = {};
    std::optional<std::uint32_t> partner = {};
    std::uint64_t token = 0;
    bool is_idle = false;

    void fields(auto& visit) { visit.all(endpoint, partner, token, is_idle); }
};

struct RoundReply {
    std::optional<Measurement> measurement = {};
    std::vector<plan::ErrorCounter> counters = {};

    void fields(auto& visit) { visit.all(measurement, counters); }
};

// What two partners exchange before they measure. `error` is set if the endpoint could not be opened.
struct PartnerAddresses {
    plan::FabricAddress fabric = {};
    plan::FabricAddress datagrams = {};
    std::string error = {};

    void fields(auto& visit) { visit.all(fabric, datagrams, error); }
};

// Carries out the leader's orders on one node. The leader has one too.
class RoundRunner {
public:
    RoundRunner(NodeGroup& group, const plan::Job& own, Duration timeout)
        : group_(group), own_(own), timeout_(timeout)
    {
    }

    RoundReply run(RoundOrder order)
    {
        if (order.is_idle) {
            return {};
        }
        BenchEndpoint& endpoint = *order.endpoint;
        if (!order.partner) {
            const auto& interfaces = own_.nodes[0].interfaces;
            return {{},
                    survey::read_counters(*std::ranges::find(interfaces, endpoint.nic.interface,
                                                             &plan::Interface::short_name))};
        }
        const auto step = slurm::Allocation::from(os::own_environment()).step;
        const Ports reserved = step ? step->reserved_ports : Ports{};
        endpoint.ports = own_.policy.ports ? Ports{*own_.policy.ports} : reserved;
        return {measure(endpoint, *order.partner, order.token)};
    }

private:
    // The partners take turns, the lower index first, so that each has the path to itself.
    std::optional<Measurement> measure(const BenchEndpoint& endpoint, std::uint32_t partner,
                                       std::uint64_t token)
    {
        std::optional<PathBench> bench;
        PartnerAddresses own;
        try {
            own.fabric = bench.emplace(endpoint, timeout_, token).address();
        } catch (const Error& error) {
            own.error = error.what();
        }
        LossCounter counter(endpoint);
        own.datagrams = counter.address();
        const PartnerAddresses other = group_.exchange(partner, own);

        Measurement measurement = {partner, group_.self()};
        if (!own.error.empty() || !other.error.empty()) {
            measurement.outcome = Outcome::failed;
            measurement.detail = own.error.empty() ? other.error : own.error;
            return measurement;
        }
        const auto serve = [&] { bench->serve(); };
        if (group_.self() > partner &&
            group_.exchange(partner, Outcome::measured, serve) == Outcome::silent) {
            return std::nullopt; // the partner's round trips failed, so this node's would too
        }
        bench->measure(other.fabric, measurement);
        if (group_.self() < partner) {
            group_.exchange(partner, measurement.outcome, serve);
            if (measurement.outcome == Outcome::silent) {
                return measurement;
            }
        }
        group_.exchange(partner, true, serve);
        bench.reset();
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
            all += group_.exchange(measurement.from, counter.send_burst(to, token));
            arrived = counter.collect(token);
        }
        for (std::uint32_t before = all; arrived < all && arrived != before;) {
            std::this_thread::sleep_for(time_for_late_datagrams);
            before = std::exchange(arrived, counter.collect(token));
        }
        if (arrived > 0) { // if none arrived, a firewall drops UDP, which the provider did not need
            measurement.datagrams = all;
            measurement.lost = all - std::min(arrived, all);
        }
    }

    NodeGroup& group_;
    const plan::Job& own_;
    Duration timeout_;
};

class RoundLeader {
public:
    RoundLeader(NodeGroup& group, RoundRunner& runner, const Options& options, Report& report)
        : group_(group), runner_(runner), options_(options), report_(report)
    {
    }

    // Measures the best network that at least two nodes can open, even if others cannot. That way a dead NIC
    // on one node does not hide a slow NIC on another.
    void lead(const plan::Job& job, const std::vector<std::vector<std::string>>& unopened)
    {
        const planner::Ranking ranking = planner::rank_candidates(job);
        for (const planner::Candidate& candidate : ranking.candidates) {
            const planner::Network& network = ranking.networks[candidate.network];
            for (std::size_t nic = 0; choose_endpoints(job, network, candidate, nic, unopened); nic++) {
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
    // Prepares a trial over each node's NIC with that index. Returns false if no node has that many NICs.
    bool choose_endpoints(const plan::Job& job, const planner::Network& network,
                          const planner::Candidate& candidate, std::size_t nic,
                          const std::vector<std::vector<std::string>>& unopened)
    {
        trial_ = {candidate.provider, network.name, std::vector<TrialNic>(job.nodes.size())};
        endpoints_.assign(job.nodes.size(), {});
        nodes_.clear();
        bool has_nic = false;
        for (std::uint32_t index = 0; index < job.nodes.size(); index++) {
            if (nic >= network.members_on(index).size()) {
                continue;
            }
            has_nic = true;
            const plan::NodeRecord& node = job.nodes[index];
            const planner::NetworkMember& member = network.members_on(index)[nic];
            const plan::Interface& interface = member.interface_in(node);
            const plan::ProviderStack* stack = node.stack(candidate.provider);
            const plan::InterfaceDomain* domain =
                stack != nullptr ? stack->domain_on(member.interface) : nullptr;
            const IpAddress address = candidate.opaque ? IpAddress{} : member.address_in(node);
            if (domain != nullptr && interface.state == plan::LinkState::up &&
                (address || candidate.opaque) &&
                std::ranges::count(unopened[index], candidate.provider) == 0) {
                endpoints_[index] = {candidate.provider, planner::nic_of(candidate, node, member)};
                trial_.nics[index] = {interface.label(), interface.mtu, interface.speed};
                nodes_.push_back(index);
            }
        }
        return has_nic;
    }

    void run_trial()
    {
        const std::vector<RoundReply> before = read_counters();
        const std::uint32_t rounds = std::min(options_.rounds, rounds_for_all(nodes_.size()));
        // Nodes with consecutive indices tend to share a switch, so pair them at random.
        std::ranges::shuffle(nodes_, std::mt19937_64(os::random_number()));
        std::vector<std::uint32_t> dead;
        for (std::uint32_t round = 0; round < rounds; round++) {
            std::vector<Pair> pairs = pairs_in_round(nodes_, round);
            if (round < rounds_to_find_dead_nodes) {
                dead = dead_nodes(trial_);
            }
            std::erase_if(pairs, [&](const Pair& pair) {
                return std::ranges::binary_search(dead, pair.first) ||
                       std::ranges::binary_search(dead, pair.second);
            });
            run_round(pairs, fmt::format("round {} of {}", round + 1, rounds));
        }
        for (std::uint32_t attempt = 0; attempt < max_retries; attempt++) {
            run_round(pairs_to_retry(trial_, attempt), "measuring suspects again");
        }
        const std::vector<RoundReply> after = read_counters();
        for (const std::uint32_t node : nodes_) {
            trial_.nics[node].risen = plan::counters_that_rose(before[node].counters, after[node].counters);
        }
        std::ranges::move(analyse(trial_, report_.names()), std::back_inserter(report_.problems));
        report_.trials.push_back(std::move(trial_));
    }

    std::vector<RoundReply> read_counters()
    {
        std::vector<RoundOrder> orders(endpoints_.size(), {BenchEndpoint{}, {}, 0, true});
        for (const std::uint32_t node : nodes_) {
            orders[node] = {endpoints_[node]};
        }
        return run_on_all(orders);
    }

    void run_round(const std::vector<Pair>& pairs, const std::string& title)
    {
        if (pairs.empty()) {
            return;
        }
        if (options_.shows_progress) {
            report(fmt::format("doctor: {} on {}: {}", trial_.provider, trial_.network, title));
        }
        std::vector<RoundOrder> orders(endpoints_.size(), {BenchEndpoint{}, {}, 0, true});
        for (const auto& [one, other] : pairs) {
            const std::uint64_t token = os::random_number();
            orders[one] = {endpoints_[one], other, token};
            orders[other] = {endpoints_[other], one, token};
        }
        for (RoundReply& reply : run_on_all(orders)) {
            if (reply.measurement) {
                trial_.measurements.push_back(std::move(*reply.measurement));
            }
        }
    }

    std::vector<RoundReply> run_on_all(const std::vector<RoundOrder>& orders)
    {
        return group_.gather(runner_.run(group_.scatter(orders)));
    }

    NodeGroup& group_;
    RoundRunner& runner_;
    const Options& options_;
    Report& report_;
    Trial trial_;
    std::vector<BenchEndpoint> endpoints_; // by node
    std::vector<std::uint32_t> nodes_;     // those that have an endpoint in this trial
};

} // namespace

void lead_rounds(NodeGroup& group, const Options& options, const plan::Job& own, const plan::Job& all,
                 const std::vector<std::vector<std::string>>& unopened, Report& report)
{
    RoundRunner runner(group, own, options.timeout);
    RoundLeader(group, runner, options, report).lead(all, unopened);
    group.scatter(std::vector<RoundOrder>(group.size()));
}

void follow_rounds(NodeGroup& group, const Options& options, const plan::Job& own)
{
    RoundRunner runner(group, own, options.timeout);
    for (RoundOrder order; (order = group.scatter<RoundOrder>({})).endpoint;) {
        group.gather(runner.run(order));
    }
}

} // namespace moor::doctor

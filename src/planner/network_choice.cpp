#include "planner/network_choice.hpp"

#include "plan/providers.hpp"
#include "planner/nic_assignment.hpp"
#include "util/error.hpp"

#include <utility>

namespace moor::planner {
namespace {

using namespace std::chrono_literals;

// Indexed by the number of rounds that have timed out so far. A healthy probe takes milliseconds. The first
// rounds also leave time for TCP to repeat a lost SYN. The later ones mostly try providers of last resort.
constexpr Duration probe_timeouts[] = {3s, 2s, 1s, 500ms};

bool was_slow(const plan::Vote& vote)
{
    return (vote.trial && vote.trial->mode == plan::FailureMode::hung) ||
           std::ranges::any_of(vote.probes,
                               [](const plan::FailedProbe& probe) { return probe.waited >= 1s; });
}

// Whether the provider `other` would fail between the same two interfaces as the provider `tried` did.
bool would_fail_too(const plan::FailedProbe& probe, const std::string& tried, const std::string& other)
{
    const std::string_view protocol = plan::provider_of(tried).protocol;
    if (tried == other || protocol.empty() || probe.symptom == plan::Symptom::error ||
        probe.passes_packets()) {
        return tried == other;
    }
    const bool no_ip_path = probe.symptom == plan::Symptom::unreachable ||
                            probe.symptom == plan::Symptom::misrouted ||
                            probe.neighbour == plan::NeighbourState::silent;
    return no_ip_path ? !plan::provider_of(other).protocol.empty()
                      : protocol == plan::provider_of(other).protocol;
}

// The addresses that show which subnets a node's NICs are in. An opaque candidate does not use them, but they
// still tell its fabrics apart, unless they are link-local.
std::vector<IpAddress> subnets_on(const plan::Job& job, const Network& network, bool opaque, NodeId node)
{
    const plan::NodeRecord& record = job.nodes.at(plan::index_of(node));
    std::vector<IpAddress> addresses;
    for (const NetworkMember& member : network.members_on(plan::index_of(node))) {
        const IpAddress address = member.address_in(record);
        addresses.push_back(opaque && address.is_link_local() ? IpAddress{} : address);
    }
    return addresses;
}

// The index of the target NIC that is in the subnet of `source`, or else of the one at the same position.
std::size_t matching_nic(const IpAddress& source, std::size_t position, const std::vector<IpAddress>& targets)
{
    for (std::size_t step = 0; step < targets.size(); ++step) {
        const std::size_t nic = (position + step) % targets.size();
        if (source.contains(targets[nic])) {
            return nic;
        }
    }
    return position % targets.size();
}

bool is_tcp(const std::string& provider)
{
    return plan::fit_of(provider, {}) == plan::Fit::kernel;
}

} // namespace

NetworkChoice::NetworkChoice(plan::Job job) : job_(std::move(job))
{
    if (job_.nodes.empty() || job_.placement.node_count() > job_.nodes.size()) {
        fail("there are records of {} nodes for ranks on {}", job_.nodes.size(), job_.placement.node_count());
    }
    std::vector<plan::RoundResult> past = std::exchange(job_.rounds, {});
    if (job_.has_errors()) {
        state_ = State::failed;
        return;
    }
    if (!job_.uses_network()) {
        state_ = State::proved;
        return;
    }
    ranking_ = rank_candidates(job_);
    outcomes_.resize(ranking_.candidates.size());
    advance();

    while (state_ == State::probing) {
        const auto round = std::ranges::find_if(past, [&](const plan::RoundResult& one) {
            return one.provider == provider() && one.network == network_of(*current()).name;
        });
        if (round == past.end()) {
            break;
        }
        count_votes(round->votes);
    }
}

const Candidate* NetworkChoice::current() const
{
    return state_ == State::failed || ranking_.candidates.empty() ? nullptr : &ranking_.candidates[current_];
}

const NetworkChoice::Outcome& NetworkChoice::outcome_of(const Candidate& candidate) const
{
    return outcomes_[&candidate - ranking_.candidates.data()];
}

const std::string& NetworkChoice::provider() const
{
    static const std::string none;
    return current() != nullptr ? current()->provider : none;
}

bool NetworkChoice::opaque() const
{
    return current() != nullptr && current()->opaque;
}

std::vector<plan::Nic> NetworkChoice::nics(NodeId node) const
{
    return current() != nullptr ? nics(*current(), node) : std::vector<plan::Nic>{};
}

std::vector<plan::Nic> NetworkChoice::nics(const Candidate& candidate, NodeId node) const
{
    const plan::NodeRecord& record = job_.nodes.at(plan::index_of(node));
    std::vector<plan::Nic> result;
    result.reserve(network_of(candidate).members_on(plan::index_of(node)).size());
    for (const NetworkMember& member : network_of(candidate).members_on(plan::index_of(node))) {
        result.push_back(nic_of(candidate, record, member));
    }
    return result;
}

const plan::Interface& NetworkChoice::interface_at(const Candidate& candidate, NodeId node,
                                                   std::uint8_t nic) const
{
    const std::size_t index = plan::index_of(node);
    return network_of(candidate).members_on(index)[nic].interface_in(job_.nodes.at(index));
}

std::vector<plan::Path> NetworkChoice::paths_from(NodeId node) const
{
    return current() != nullptr ? paths_from(*current(), node) : std::vector<plan::Path>{};
}

// The next node is usually on the same switch, and the one halfway round the ring on another. Any rank may
// talk to any other, so the paths to the second node also cross from each NIC to a different one.
std::vector<plan::Path> NetworkChoice::paths_from(const Candidate& candidate, NodeId node) const
{
    const std::size_t nodes = job_.nodes.size();
    const std::vector<IpAddress> sources = subnets_on(job_, network_of(candidate), candidate.opaque, node);
    std::vector<plan::Path> paths;
    for (std::size_t crossing = 0; crossing <= 1 && nodes > 1; ++crossing) {
        const std::size_t step = crossing == 0 || nodes == 2 ? 1 : std::max<std::size_t>(2, nodes / 2);
        const auto target = static_cast<NodeId>((plan::index_of(node) + step) % nodes);
        const std::vector<IpAddress> targets =
            subnets_on(job_, network_of(candidate), candidate.opaque, target);
        for (std::size_t nic = 0; nic < sources.size(); ++nic) {
            const std::size_t to_nic = (matching_nic(sources[nic], nic, targets) + crossing) % targets.size();
            const plan::Path path = {node, std::uint8_t(nic), target, std::uint8_t(to_nic)};
            if (std::ranges::find(paths, path) == paths.end()) {
                paths.push_back(path);
            }
        }
    }
    return paths;
}

Duration NetworkChoice::probe_timeout() const
{
    std::size_t slow_rounds = 0;
    std::size_t slow_tcp_rounds = 0;
    for (const plan::RoundResult& round : job_.rounds) {
        const bool is_slow = std::ranges::any_of(round.votes, was_slow);
        slow_rounds += is_slow ? 1 : 0;
        slow_tcp_rounds += is_slow && is_tcp(round.provider) ? 1 : 0;
    }
    if (is_tcp(provider())) { // it needs time to repeat a SYN, however many RDMA providers have failed
        slow_rounds = std::min(slow_rounds, slow_tcp_rounds + 1);
    }
    return probe_timeouts[std::min(slow_rounds, std::size(probe_timeouts) - 1)];
}

void NetworkChoice::check(const plan::Path& path) const
{
    for (const auto& [node, nic] : {std::pair(path.from, path.from_nic), std::pair(path.to, path.to_nic)}) {
        if (current() == nullptr || plan::index_of(node) >= job_.nodes.size() ||
            nic >= network_of(*current()).members_on(plan::index_of(node)).size()) {
            fail("a vote names NIC {} of node {}, which is not part of the network", nic,
                 plan::index_of(node));
        }
    }
}

void NetworkChoice::count_votes(std::vector<plan::Vote> votes)
{
    if (state_ != State::probing) {
        fail("votes arrived after the network was decided");
    }
    std::erase_if(votes, [](const plan::Vote& vote) { return vote.is_bare_yes(); });
    std::ranges::stable_sort(votes, {}, &plan::Vote::node);
    for (const plan::Vote& vote : votes) {
        const std::uint8_t highest_nic = vote.nic_of_rank.empty() ? 0 : std::ranges::max(vote.nic_of_rank);
        check({vote.node, vote.trial ? vote.trial->nic : std::uint8_t{0}, vote.node, highest_nic});
        for (const plan::FailedProbe& probe : vote.probes) {
            check(probe.path);
        }
    }

    // A node that failed to open its endpoint cannot reply, so failed probes say nothing about the paths.
    if (std::ranges::any_of(votes, [](const plan::Vote& vote) { return vote.trial.has_value(); })) {
        std::erase_if(votes, [](const plan::Vote& vote) { return !vote.trial; });
    }
    const bool passed = std::ranges::all_of(votes, &plan::Vote::is_yes);
    outcomes_[current_] = {job_.rounds.size(), true, !passed && only_crossings_failed(votes)};
    tried_.push_back(current_);
    job_.rounds.push_back({provider(), network_of(*current()).name, std::move(votes)});

    if (passed) {
        state_ = State::proved;
        choose_rails();
        note_gpu_path(job_.rounds.back().votes);
    } else if (!job_.policy.fallback && !outcomes_[current_].only_cross_subnet_failed) {
        try_same_nics();
    } else {
        ++current_;
        advance();
    }
}

void NetworkChoice::note_gpu_path(std::span<const plan::Vote> votes)
{
    for (const plan::Vote& vote : votes) {
        if (vote.gpu_path != plan::GpuPath::no_gpu) {
            gpu_path_ = gpu_nodes_.empty() ? vote.gpu_path : std::min(gpu_path_, vote.gpu_path);
            gpu_nodes_[vote.node] = vote.gpu_path;
        }
    }
}

plan::GpuPath NetworkChoice::gpu_path(NodeId node) const
{
    const auto found = gpu_nodes_.find(node);
    return found != gpu_nodes_.end() ? found->second : plan::GpuPath::no_gpu;
}

bool NetworkChoice::crosses_subnets(const plan::Path& path) const
{
    const Network& network = network_of(*current());
    const IpAddress source = subnets_on(job_, network, opaque(), path.from)[path.from_nic];
    const std::vector<IpAddress> targets = subnets_on(job_, network, opaque(), path.to);
    if (std::ranges::any_of(targets, [&](const IpAddress& target) { return source.contains(target); })) {
        return !source.contains(targets[path.to_nic]);
    }
    return opaque() && path.to_nic != matching_nic(source, path.from_nic, targets);
}

bool NetworkChoice::only_crossings_failed(const std::vector<plan::Vote>& votes) const
{
    const auto crosses = [&](const plan::FailedProbe& probe) { return crosses_subnets(probe.path); };
    return std::ranges::all_of(votes, [&](const plan::Vote& vote) {
        return !vote.trial && std::ranges::all_of(vote.probes, crosses);
    });
}

// Moves on to the first candidate that is not already known to fail.
void NetworkChoice::advance()
{
    for (; current_ < ranking_.candidates.size(); ++current_) {
        const Candidate& candidate = ranking_.candidates[current_];
        if (candidate.known_fault && !job_.policy.fallback) {
            break;
        }
        if (!candidate.known_fault) {
            outcomes_[current_].round = round_that_rules_out(candidate);
            if (!outcomes_[current_].round) {
                return;
            }
        }
    }
    state_ = State::failed;
}

// With fallback=no, a failed round ends the job, unless it used GIDs. Only a probe can show whether those
// work, so another RDMA provider gets its turn on the same NICs.
void NetworkChoice::try_same_nics()
{
    const Candidate& failed = ranking_.candidates[current_];
    if (failed.opaque && plan::provider_of(failed.provider).addressing == plan::Addressing::ip_or_gid) {
        const plan::Interface& nic = network_of(failed).members[0].interface_in(job_.nodes[0]);
        while (++current_ < ranking_.candidates.size()) {
            const Candidate& next = ranking_.candidates[current_];
            if (next.network == failed.network && !next.known_fault &&
                plan::fit_of(next.provider, nic.device) <= plan::Fit::rdma) {
                return;
            }
        }
    }
    state_ = State::failed;
}

// An earlier round whose failure the candidate would repeat, because it uses the same NICs in the same way.
std::optional<std::size_t> NetworkChoice::round_that_rules_out(const Candidate& candidate) const
{
    for (std::size_t round = 0; round < tried_.size(); ++round) {
        const Candidate& tried = ranking_.candidates[tried_[round]];
        if (tried.provider == candidate.provider && tried.opaque != candidate.opaque) {
            continue; // IP addresses and GIDs fail for different reasons
        }
        const auto uses = [&](NodeId node, std::uint8_t nic) {
            const std::uint8_t interface = network_of(tried).members_on(plan::index_of(node))[nic].interface;
            return std::ranges::count(network_of(candidate).members_on(plan::index_of(node)), interface,
                                      &NetworkMember::interface) > 0;
        };
        // No IP route is to blame for an opaque candidate's failed crossings: the fabrics are separate.
        const bool are_separate = tried.opaque && outcomes_[tried_[round]].only_cross_subnet_failed;
        const auto rules_out = [&](const plan::FailedProbe& probe) {
            return (are_separate || would_fail_too(probe, tried.provider, candidate.provider)) &&
                   uses(probe.path.from, probe.path.from_nic) && uses(probe.path.to, probe.path.to_nic);
        };
        for (const plan::Vote& vote : job_.rounds[round].votes) {
            if ((vote.trial && tried.provider == candidate.provider && uses(vote.node, vote.trial->nic)) ||
                std::ranges::any_of(vote.probes, rules_out)) {
                return round;
            }
        }
    }
    return std::nullopt;
}

plan::NodePlan NetworkChoice::node_plan(NodeId node) const
{
    const plan::NodeRecord& record = job_.nodes.at(plan::index_of(node));
    plan::NodePlan result = {record.name, nics(node), {}, record.ports, record.probe_port};
    result.host_id = record.host_id;
    if (result.nics.size() > 1 && state_ == State::proved) {
        const std::vector<plan::Vote>& votes = job_.rounds.back().votes;
        const auto vote = std::ranges::lower_bound(votes, node, {}, &plan::Vote::node);
        if (vote != votes.end() && vote->node == node) {
            result.nic_of_rank = vote->nic_of_rank;
        }
    }
    if (result.nics.size() > 1 && result.nic_of_rank.empty() && !record.tasks.empty()) {
        result.nic_of_rank = map_tasks_to_nics(record.interfaces, result.nics, record.tasks);
    }
    for (const std::size_t secondary : secondary_) {
        result.secondary_nics.push_back(std::move(nics(ranking_.candidates[secondary], node).front()));
    }
    for (std::vector<plan::Nic>* list : {&result.nics, &result.secondary_nics}) {
        for (plan::Nic& nic : *list) {
            nic.gpu_direct = gpu_path_ == plan::GpuPath::direct && gpu_nodes_.contains(node);
        }
    }
    return result;
}

Encoded NetworkChoice::plan() const
{
    if (state_ != State::proved) {
        fail("there is no plan before a network is proved");
    }
    plan::PlanWriter writer(provider(), opaque(), job_.placement, rails_);
    for (std::uint32_t node = 0; node < job_.nodes.size(); ++node) {
        writer.add(node_plan(NodeId{node}));
    }
    return writer.finish();
}

void NetworkChoice::add_phase(std::string name, Duration time)
{
    job_.phases.push_back({std::move(name), std::chrono::duration_cast<std::chrono::microseconds>(time)});
}

} // namespace moor::planner

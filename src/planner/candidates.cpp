#include "planner/candidates.hpp"

#include "planner/nic_capacity.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <map>

namespace moor::planner {
namespace {

// The combined facts of all of a network's members.
struct NetworkSummary {
    InterfaceTraits traits;
    int preference = 0;
    bool is_broken = false;
    bool is_spare = false;
    bool is_unused = true;              // no member has been set up
    std::vector<std::string> providers; // all that libfabric offers on any member
    std::optional<plan::Device> device; // the RDMA device of the first member that has one
    // The first node of each run of equivalent nodes. Checking only these keeps large jobs fast.
    std::vector<std::size_t> samples;
};

// Whether the node's members are the same as the previous node's, in every fact that can be an obstacle.
bool repeats_previous(const plan::Job& job, const Network& network, std::size_t node)
{
    const auto facts = [&](std::size_t index) {
        return [&job, index](const NetworkMember& member) {
            const plan::Interface& interface = member.interface_in(job.nodes[index]);
            return std::tuple(member.interface, member.address, interface.state,
                              interface.device.has_value());
        };
    };
    return std::ranges::equal(network.members_on(node), network.members_on(node - 1), {}, facts(node),
                              facts(node - 1));
}

NetworkSummary summarize(const plan::Job& job, const Network& network,
                         const std::vector<bool>& repeats_stacks)
{
    NetworkSummary summary;
    summary.traits = InterfaceTraits::of(network.members[0].interface_in(job.nodes[0]));
    for (std::size_t index = 0; index < job.nodes.size(); ++index) {
        int preference = plan::PolicyMatch::unlisted;
        for (const NetworkMember& member : network.members_on(index)) {
            const plan::Interface& interface = member.interface_in(job.nodes[index]);
            const bool up = interface.state == plan::LinkState::up;
            const bool addressed = member.address != NetworkMember::no_address;
            summary.traits.lower_to(InterfaceTraits::of(interface));
            preference = std::min<int>(preference, interface.match.preference);
            summary.is_broken |= !up || !addressed;
            summary.is_unused &=
                !(addressed && (up || is_configured(interface))) && !(up && interface.device);
            if (!summary.device) {
                summary.device = interface.device;
            }
        }
        summary.preference = std::max(summary.preference, preference);
        if (!repeats_stacks[index] || !repeats_previous(job, network, index)) {
            summary.samples.push_back(index);
        }
    }
    for (const std::size_t index : summary.samples) {
        for (const plan::ProviderStack& stack : job.nodes[index].stacks) {
            const auto has_domain = [&](const NetworkMember& member) {
                return stack.domain_on(member.interface) != nullptr;
            };
            if (stack.match.verdict == plan::Verdict::allowed &&
                std::ranges::any_of(network.members_on(index), has_domain)) {
                add_once(summary.providers, stack.provider);
            }
        }
    }
    return summary;
}

// libfabric does not list a provider for a NIC that is broken. This adds the providers that should have been
// listed, so that the fault is reported.
void add_missing_providers(const plan::Job& job, NetworkSummary& summary)
{
    const auto lists = [&](plan::Fit fit) {
        return std::ranges::any_of(summary.providers, [&](const std::string& provider) {
            return plan::fit_of(provider, summary.device) == fit && !is_listed_untested(provider);
        });
    };
    if (summary.device && summary.device->kind != plan::Rdma::none && !lists(plan::Fit::own)) {
        const std::string expected = plan::expected_stack(*summary.device);
        if (plan::match_policy(expected, job.policy.providers, job.policy.deny).verdict ==
            plan::Verdict::allowed) {
            add_once(summary.providers, expected);
        }
    }
    if (summary.is_broken && !summary.traits.unconfigured) {
        for (const plan::ProviderStack& stack : job.nodes[0].stacks) {
            if (stack.match.verdict == plan::Verdict::allowed &&
                !plan::provider_of(stack.provider).protocol.empty()) {
                add_once(summary.providers, stack.provider);
            }
        }
    }
}

// The provider's stack on the first node that has it, or a guess if no node has it.
plan::ProviderStack typical_stack(const plan::Job& job, const std::string& provider)
{
    for (const plan::NodeRecord& node : job.nodes) {
        if (const plan::ProviderStack* stack = node.stack(provider)) {
            return *stack;
        }
    }
    return {provider, plan::addressed_by_ip(provider) != true, true,
            plan::match_policy(provider, job.policy.providers, {})};
}

// Whether the provider must use GIDs in place of IP addresses, and can: some member has no address, and
// libfabric offers the provider on each such member all the same. iWARP has no GIDs.
bool needs_gids(const plan::Job& job, const Network& network, const NetworkSummary& summary,
                const std::string& provider)
{
    bool lacks_address = false;
    for (const std::size_t index : summary.samples) {
        const plan::ProviderStack* stack = job.nodes[index].stack(provider);
        for (const NetworkMember& member : network.members_on(index)) {
            if (member.address != NetworkMember::no_address) {
                continue;
            }
            const std::optional<plan::Device>& device = member.interface_in(job.nodes[index]).device;
            if (!device || device->kind == plan::Rdma::iwarp || stack == nullptr ||
                stack->domain_on(member.interface) == nullptr) {
                return false;
            }
            lacks_address = true;
        }
    }
    return lacks_address;
}

// Sets the candidate's known fault, if it has one. If some node simply has no RDMA device, that is not a
// fault: this records a mismatch and returns false.
bool check_members(const plan::Job& job, Ranking& ranking, const NetworkSummary& summary,
                   Candidate& candidate, bool needs_device)
{
    const Network& network = ranking.networks[candidate.network];
    const auto has_no_obstacle = [&](std::size_t index) {
        return std::ranges::all_of(network.members_on(index), [&](const NetworkMember& member) {
            return obstacle_of(job.nodes[index], member, candidate.provider, candidate.opaque,
                               needs_device) == Obstacle::none;
        });
    };
    if (std::ranges::all_of(summary.samples, has_no_obstacle)) {
        return true;
    }

    std::map<Obstacle, std::vector<std::pair<NodeId, NetworkMember>>> obstructed;
    for (std::uint32_t index = 0; index < job.nodes.size(); ++index) {
        const plan::NodeRecord& node = job.nodes[index];
        for (const NetworkMember& member : network.members_on(index)) {
            const Obstacle obstacle =
                obstacle_of(node, member, candidate.provider, candidate.opaque, needs_device);
            if (obstacle != Obstacle::none) {
                obstructed[obstacle].emplace_back(NodeId{index}, member);
            }
        }
    }
    auto& [obstacle, members] = *obstructed.begin();
    std::vector<std::string> names;
    for (const auto& [node, member] : members) {
        names.push_back(job.nodes[plan::index_of(node)].name);
    }
    const std::string where = fold_names(names);
    if (obstacle == Obstacle::no_device) {
        ranking.mismatches.push_back(
            {candidate.provider, candidate.network, fmt::format("no RDMA device on {}", where)});
        return false;
    }
    const plan::Interface& example =
        members[0].second.interface_in(job.nodes[plan::index_of(members[0].first)]);
    candidate.known_fault = describe_obstacle(obstacle, example, candidate.provider, where);
    candidate.obstacle = obstacle;
    candidate.obstructed = std::move(members);
    return true;
}

// Where each of a node's NICs has its own subnet, a packet between two subnets leaves by one NIC with the
// source address of another, and rp_filter=1 drops it. Such a network is not even probed: on a shared switch,
// the probe's ARP requests would also break the paths within each subnet.
bool crossings_are_filtered(const plan::Job& job, const Network& network)
{
    if (job.nodes.size() < 2) {
        return false;
    }
    return std::ranges::any_of(network.members_on(0), [&](const NetworkMember& member) {
        const IpAddress source = member.address_in(job.nodes[0]);
        const std::size_t in_subnet =
            std::ranges::count_if(network.members_on(1), [&](const NetworkMember& other) {
                return source.contains(other.address_in(job.nodes[1]));
            });
        return member.interface_in(job.nodes[0]).strict_rp_filter && source.size == 4 && in_subnet > 0 &&
               in_subnet < network.members_on(1).size();
    });
}

// A link with no carrier reports no speed. Give it the management network's speed, so that it ranks above
// that network and its fault is reported.
void guess_speeds(std::vector<NetworkSummary>& summaries)
{
    std::uint32_t management_speed = 0;
    for (const NetworkSummary& summary : summaries) {
        if (summary.traits.management) {
            management_speed = std::max(management_speed, summary.traits.speed);
        }
    }
    for (NetworkSummary& summary : summaries) {
        if (summary.is_broken && summary.traits.speed == 0) {
            summary.traits.speed = management_speed;
        }
    }
}

void mark_spares(const std::vector<Network>& networks, std::vector<NetworkSummary>& summaries)
{
    for (std::size_t index = 0; index < networks.size(); ++index) {
        for (std::size_t other = 0; other < networks.size(); ++other) {
            summaries[index].is_spare |=
                is_spare_beside(summaries[index].traits, networks[index].members.size(),
                                summaries[other].traits, networks[other].members.size());
        }
    }
}

// Whether a better provider suits the same NICs, by their IP addresses. If that one cannot use them as one
// network, it still uses them all as separate rails, which a provider with opaque addresses cannot do.
bool is_second_choice(const plan::Job& job, const Network& network, const NetworkSummary& summary,
                      const plan::ProviderStack& stack)
{
    const auto is_better = [&](const std::string& provider) {
        const plan::ProviderStack* other = job.nodes[0].stack(provider);
        return other != nullptr && !other->opaque &&
               other->domain_on(network.members[0].interface) != nullptr &&
               other->match.preference == stack.match.preference &&
               plan::fit_of(provider, summary.device) == plan::fit_of(stack.provider, summary.device) &&
               plan::order_of(provider) < plan::order_of(stack.provider) &&
               !find_exceeded_limit(job, network, provider);
    };
    return stack.opaque && !summary.is_broken && std::ranges::any_of(summary.providers, is_better);
}

// Soft-RoCE and Soft-iWARP. Depending on the kernel, such a device has no driver or that of its netdev.
bool is_software(const plan::Device& device)
{
    return device.name.starts_with("rxe") || device.name.starts_with("siw") ||
           (device.driver.empty() && plan::is_in_family(device, plan::NicFamily::verbs));
}

} // namespace

Ranking rank_candidates(const plan::Job& job)
{
    Ranking ranking;
    ranking.networks = find_networks(job);
    std::vector<bool> repeats_stacks(job.nodes.size());
    for (std::size_t node = 1; node < job.nodes.size(); ++node) {
        repeats_stacks[node] = job.nodes[node].stacks == job.nodes[node - 1].stacks;
    }
    std::vector<NetworkSummary> summaries;
    for (const Network& network : ranking.networks) {
        summaries.push_back(summarize(job, network, repeats_stacks));
    }
    guess_speeds(summaries);
    mark_spares(ranking.networks, summaries);

    for (std::size_t index = 0; index < summaries.size(); ++index) {
        const Network& network = ranking.networks[index];
        NetworkSummary& summary = summaries[index];
        if (summary.is_unused) {
            continue;
        }
        add_missing_providers(job, summary);
        for (const std::string& provider : summary.providers) {
            const plan::ProviderStack stack = typical_stack(job, provider);
            const bool on_device = summary.device && stack.rma && !stack.domains.empty() &&
                                   stack.domains[0].domain.starts_with(summary.device->name);
            const plan::Fit fit = plan::fit_of(provider, summary.device, on_device);
            const plan::Provider row = plan::provider_of(provider);
            const bool opaque = stack.opaque || (row.addressing == plan::Addressing::ip_or_gid &&
                                                 needs_gids(job, network, summary, provider));
            if (!opaque && crossings_are_filtered(job, network)) {
                ranking.mismatches.push_back(
                    {provider, index, "rp_filter=1 drops traffic between their subnets"});
                continue;
            }
            Candidate candidate = {provider, index, opaque};
            if (check_members(job, ranking, summary, candidate,
                              fit <= plan::Fit::rdma || row.nics == plan::NicFamily::verbs)) {
                candidate.exceeded_limit = find_exceeded_limit(job, network, provider);
                const std::size_t members = is_second_choice(job, network, summary, stack)
                                                ? job.nodes.size()
                                                : network.members.size();
                candidate.score = score({summary.traits, summary.preference, stack.match.preference, fit,
                                         plan::order_of(provider), candidate.known_fault.has_value(), members,
                                         network.one_subnet, job.nodes.size(),
                                         candidate.exceeded_limit.has_value(), summary.is_spare});
                ranking.candidates.push_back(std::move(candidate));
            }
        }
    }

    std::ranges::stable_sort(ranking.candidates, {}, &Candidate::score);
    const Candidate* best = nullptr;
    for (Candidate& candidate : ranking.candidates) {
        if (best != nullptr) {
            candidate.why_ranked_lower = why_ranked_lower(candidate.score, best->score).brief;
        } else if (!candidate.known_fault) {
            best = &candidate;
        }
    }
    return ranking;
}

plan::Nic nic_of(const Candidate& candidate, const plan::NodeRecord& node, const NetworkMember& member)
{
    const plan::Interface& interface = member.interface_in(node);
    plan::Nic nic = {interface.short_name(), "", {}, interface.index};

    // libfabric does not list a NIC whose link is down. Its address will then select the domain.
    const plan::ProviderStack* stack = node.stack(candidate.provider);
    if (const plan::InterfaceDomain* listed =
            stack != nullptr ? stack->domain_on(member.interface) : nullptr) {
        nic.domain = listed->domain;
    }
    if (!candidate.opaque) {
        nic.address = member.address_in(node);
    } else if (interface.device) {
        nic.device = interface.device->with_port();
    }

    nic.speed = interface.state == plan::LinkState::up ? interface.speed : 0;
    const std::optional<plan::Device>& device = interface.device;
    if (device && plan::fit_of(candidate.provider, device, plan::is_domain_of(nic.domain, device->name)) <
                      plan::Fit::kernel) {
        nic.rdma_port = device->with_port();
        nic.speed = is_software(*device) ? 0 : nic.speed;
    }
    return nic;
}

} // namespace moor::planner

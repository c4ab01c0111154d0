#include "planner/candidates.hpp"

#include "planner/score.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <map>

namespace moor::planner {
namespace {

// What keeps one member of a network from running a provider.
enum class Lack { nothing, card, link, address, access, provider, offer };

Lack lack_of(const plan::NodeRecord& node, const NetworkMember& member, const std::string& provider,
             bool opaque, bool needs_card)
{
    const plan::Interface& interface = member.interface_in(node);
    const plan::ProviderStack* stack = node.stack(provider);
    const bool offered = stack != nullptr && stack->match.verdict == plan::Verdict::allowed;
    const bool reaches = offered && stack->domain_on(member.interface) != nullptr;
    if (needs_card && !interface.device && !reaches) {
        return Lack::card;
    }
    if (interface.state != plan::LinkState::up) {
        return Lack::link;
    }
    if (!opaque && member.address == NetworkMember::no_address) {
        return Lack::address;
    }
    if (reaches) {
        return Lack::nothing;
    }
    if (needs_card && !interface.device->inaccessible_file.empty()) {
        return Lack::access;
    }
    return offered ? Lack::offer : Lack::provider;
}

plan::Finding describe_link(const plan::Interface& interface, const std::string& where)
{
    plan::Finding finding = {fmt::format("{} {} on {}", interface.label(), describe(interface.state), where)};
    if (interface.state == plan::LinkState::down) {
        finding.advice = fmt::format("ip link set {} up, on {}", interface.short_name(), where);
    } else if (interface.state == plan::LinkState::unmanaged) {
        finding.advice = "start a subnet manager, such as opensm";
    } else {
        finding.cause = fmt::format("a cable or a switch port of {}", where);
        finding.advice = fmt::format("check the link of {} on {}", interface.short_name(), where);
    }
    return finding;
}

plan::Finding describe_lack(Lack lack, const plan::Interface& interface, const std::string& provider,
                            const std::string& where)
{
    const std::string label = interface.label();
    switch (lack) {
    case Lack::link:
        return describe_link(interface, where);
    case Lack::address:
        if (is_configured(interface)) {
            return {fmt::format("{} has no address on {} that is unique and of the others' IP version", label,
                                where),
                    "", fmt::format("compare ip address show {} on the nodes", interface.short_name())};
        }
        return {fmt::format("{} has no IP address on {}", label, where), "",
                interface.name.empty()
                    ? "load ib_ipoib and give the port an address: RDMA connections need one"
                    : fmt::format("give {} an address on {}", interface.name, where)};
    case Lack::access:
        return {fmt::format("this user cannot open {} on {}, which {} needs",
                            interface.device->inaccessible_file, where, label),
                "the device file is missing or has the wrong permissions",
                "load the rdma_ucm and ib_uverbs modules, and let jobs and containers use /dev/infiniband"};
    case Lack::provider:
        return {fmt::format("libfabric does not offer {} on {}", provider, where), "",
                fmt::format("fi_info -p '{}' on {}; the library may have been built without it", provider,
                            where)};
    default:
        return {fmt::format("libfabric does not offer {} for {} on {}", provider, label, where), "",
                fmt::format("FI_LOG_LEVEL=info fi_info -p '{}' on {}", provider, where)};
    }
}

// What all of a network's members add up to.
struct Summary {
    InterfaceTraits merit;
    int preference = 0;
    bool broken = false;
    bool dormant = true;                // nobody has set it up
    std::vector<std::string> providers; // that any member is offered with
    std::optional<plan::Device> device; // of any member
    std::vector<std::size_t> samples;   // the first of each run of nodes that are offered the same
};

// Whether every provider has the same to say of the node's members as of the previous node's.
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

Summary summarize(const plan::Job& job, const Network& network, const std::vector<bool>& repeats_stacks)
{
    Summary summary;
    summary.merit = InterfaceTraits::of(network.members[0].interface_in(job.nodes[0]));
    for (std::size_t index = 0; index < job.nodes.size(); ++index) {
        int preference = plan::PolicyMatch::unlisted;
        for (const NetworkMember& member : network.members_on(index)) {
            const plan::Interface& interface = member.interface_in(job.nodes[index]);
            const bool up = interface.state == plan::LinkState::up;
            const bool addressed = member.address != NetworkMember::no_address;
            summary.merit.lower_to(InterfaceTraits::of(interface));
            preference = std::min<int>(preference, interface.match.preference);
            summary.broken |= !up || !addressed;
            summary.dormant &= !(addressed && (up || is_configured(interface))) && !(up && interface.device);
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
            const auto reached = [&](const NetworkMember& member) {
                return stack.domain_on(member.interface) != nullptr;
            };
            if (stack.match.verdict == plan::Verdict::allowed &&
                std::ranges::any_of(network.members_on(index), reached)) {
                add_once(summary.providers, stack.provider);
            }
        }
    }
    return summary;
}

// libfabric is silent about what is broken, so the providers that should be there are added to the list.
void add_missing_providers(const plan::Job& job, Summary& summary)
{
    const auto lists = [&](plan::Fit fit) {
        return std::ranges::any_of(summary.providers, [&](const std::string& provider) {
            return plan::fit_of(provider, summary.device) == fit;
        });
    };
    if (summary.device && summary.device->kind != plan::Rdma::none && !lists(plan::Fit::own)) {
        const std::string expected = plan::expected_stack(*summary.device);
        if (plan::match_policy(expected, job.policy.providers, job.policy.deny).verdict ==
            plan::Verdict::allowed) {
            add_once(summary.providers, expected);
        }
    }
    if (summary.broken && !summary.merit.unconfigured) {
        for (const plan::ProviderStack& stack : job.nodes[0].stacks) {
            if (stack.match.verdict == plan::Verdict::allowed && !plan::protocol_of(stack.provider).empty()) {
                add_once(summary.providers, stack.provider);
            }
        }
    }
}

// The stack as the first node that has it describes it.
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

// Gives false if some node simply lacks the card, which is nobody's fault.
bool find_flaw(const plan::Job& job, Ranking& ranking, const Summary& summary, Candidate& candidate,
               bool needs_card)
{
    const Network& network = ranking.networks[candidate.network];
    const auto is_whole = [&](std::size_t index) {
        return std::ranges::all_of(network.members_on(index), [&](const NetworkMember& member) {
            return lack_of(job.nodes[index], member, candidate.provider, candidate.opaque, needs_card) ==
                   Lack::nothing;
        });
    };
    if (std::ranges::all_of(summary.samples, is_whole)) {
        return true;
    }

    std::map<Lack, std::vector<std::string>> names;
    std::map<Lack, const plan::Interface*> examples;
    for (std::size_t index = 0; index < job.nodes.size(); ++index) {
        const plan::NodeRecord& node = job.nodes[index];
        for (const NetworkMember& member : network.members_on(index)) {
            const Lack lack = lack_of(node, member, candidate.provider, candidate.opaque, needs_card);
            if (lack != Lack::nothing) {
                names[lack].push_back(node.name);
                examples.emplace(lack, &member.interface_in(node));
            }
        }
    }
    const auto& [lack, example] = *examples.begin();
    const std::string where = fold_names(names[lack]);
    if (lack == Lack::card) {
        ranking.mismatches.push_back({fmt::format("{} on {}", candidate.provider, network.name),
                                      fmt::format("no RDMA device on {}", where)});
        return false;
    }
    candidate.known_fault = describe_lack(lack, *example, candidate.provider, where);
    return true;
}

// Traffic between rails that have a subnet each leaves by one NIC with another's address. Where that is
// filtered out, it is better not tried: on a shared switch its ARP requests would spoil the straight paths
// too.
bool crossings_are_filtered(const plan::Job& job, const Network& network)
{
    if (job.nodes.size() < 2) {
        return false;
    }
    return std::ranges::any_of(network.members_on(0), [&](const NetworkMember& member) {
        const IpAddress source = member.address_in(job.nodes[0]);
        const std::size_t facing =
            std::ranges::count_if(network.members_on(1), [&](const NetworkMember& other) {
                return source.contains(other.address_in(job.nodes[1]));
            });
        return member.interface_in(job.nodes[0]).strict_rp_filter && source.size == 4 && facing > 0 &&
               facing < network.members_on(1).size();
    });
}

// A link with no carrier reports no speed. It is taken to be worth more than the management network.
void guess_speeds(std::vector<Summary>& summaries)
{
    std::uint32_t management_speed = 0;
    for (const Summary& summary : summaries) {
        if (summary.merit.management) {
            management_speed = std::max(management_speed, summary.merit.speed);
        }
    }
    for (Summary& summary : summaries) {
        if (summary.broken && summary.merit.speed == 0) {
            summary.merit.speed = management_speed;
        }
    }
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
    std::vector<Summary> summaries;
    for (const Network& network : ranking.networks) {
        summaries.push_back(summarize(job, network, repeats_stacks));
    }
    guess_speeds(summaries);

    std::vector<std::pair<Score, Candidate>> scored;
    for (std::size_t index = 0; index < summaries.size(); ++index) {
        const Network& network = ranking.networks[index];
        Summary& summary = summaries[index];
        if (summary.dormant) {
            continue;
        }
        add_missing_providers(job, summary);
        for (const std::string& provider : summary.providers) {
            const plan::ProviderStack stack = typical_stack(job, provider);
            const bool on_device = summary.device && stack.rma && !stack.domains.empty() &&
                                   stack.domains[0].domain.starts_with(summary.device->name);
            const plan::Fit fit = plan::fit_of(provider, summary.device, on_device);
            if (!stack.opaque && crossings_are_filtered(job, network)) {
                ranking.mismatches.push_back({fmt::format("{} on {}", provider, network.name),
                                              "rp_filter=1 drops traffic between their subnets"});
                continue;
            }
            Candidate candidate = {provider, index, stack.opaque};
            if (find_flaw(job, ranking, summary, candidate,
                          fit <= plan::Fit::rdma || plan::core_of(provider) == "verbs")) {
                scored.emplace_back(score({summary.merit, summary.preference, stack.match.preference, fit,
                                           plan::order_of(provider), candidate.known_fault.has_value(),
                                           network.members.size(), network.one_subnet}),
                                    std::move(candidate));
            }
        }
    }

    std::ranges::stable_sort(scored, {}, &std::pair<Score, Candidate>::first);
    const Score* best = nullptr;
    for (auto& [points, candidate] : scored) {
        if (best != nullptr) {
            candidate.why_ranked_lower = why_ranked_lower(points, *best);
        } else if (!candidate.known_fault) {
            best = &points;
        }
        ranking.candidates.push_back(std::move(candidate));
    }
    return ranking;
}

} // namespace moor::planner

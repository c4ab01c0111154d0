#include "plan/candidate.hpp"

#include "plan/merit.hpp"
#include "plan/names.hpp"

#include <fmt/core.h>

#include <map>

namespace moor::plan {
namespace {

// What keeps one member of a network from running a provider.
enum class Lack { nothing, card, link, address, access, provider, offer };

Lack lack_of(const NodeRecord& node, const Member& member, const std::string& provider, bool opaque,
             bool needs_card)
{
    const Interface& interface = member.in(node);
    const Stack* stack = node.stack(provider);
    const bool offered = stack != nullptr && stack->standing.verdict == Verdict::allowed;
    const bool reaches = offered && stack->access_to(member.interface) != nullptr;
    if (needs_card && !interface.device && !reaches) {
        return Lack::card;
    }
    if (interface.state != LinkState::up) {
        return Lack::link;
    }
    if (!opaque && member.address == Member::no_address) {
        return Lack::address;
    }
    if (reaches) {
        return Lack::nothing;
    }
    if (needs_card && !interface.device->barrier.empty()) {
        return Lack::access;
    }
    return offered ? Lack::offer : Lack::provider;
}

Finding describe_link(const Interface& interface, const std::string& where)
{
    Finding finding = {fmt::format("{} {} on {}", interface.label(), describe(interface.state), where)};
    if (interface.state == LinkState::down) {
        finding.advice = fmt::format("ip link set {} up, on {}", interface.title(), where);
    } else if (interface.state == LinkState::unmanaged) {
        finding.advice = "start a subnet manager, such as opensm";
    } else {
        finding.cause = fmt::format("a cable or a switch port of {}", where);
        finding.advice = fmt::format("check the link of {} on {}", interface.title(), where);
    }
    return finding;
}

Finding describe_lack(Lack lack, const Interface& interface, const std::string& provider,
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
                    "", fmt::format("compare ip address show {} on the nodes", interface.title())};
        }
        return {fmt::format("{} has no IP address on {}", label, where), "",
                interface.name.empty()
                    ? "load ib_ipoib and give the port an address: RDMA connections need one"
                    : fmt::format("give {} an address on {}", interface.name, where)};
    case Lack::access:
        return {fmt::format("this user cannot open {} on {}, which {} needs", interface.device->barrier,
                            where, label),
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
    Merit merit;
    int preference = 0;
    bool broken = false;
    bool dormant = true;                // nobody has set it up
    std::vector<std::string> providers; // that any member is offered with
    std::optional<Device> device;       // of any member
};

Summary summarize(const Job& job, const Network& network)
{
    Summary summary;
    summary.merit = Merit::of(network.members[0].in(job.nodes[0]));
    for (std::size_t index = 0; index < job.nodes.size(); ++index) {
        const NodeRecord& node = job.nodes[index];
        int preference = Standing::unlisted;
        for (const Member& member : network.on(index)) {
            const Interface& interface = member.in(node);
            const bool up = interface.state == LinkState::up;
            const bool addressed = member.address != Member::no_address;
            summary.merit.lower_to(Merit::of(interface));
            preference = std::min<int>(preference, interface.standing.preference);
            summary.broken |= !up || !addressed;
            summary.dormant &= !(addressed && (up || is_configured(interface))) && !(up && interface.device);
            if (!summary.device) {
                summary.device = interface.device;
            }
            for (const Stack& stack : node.stacks) {
                if (stack.standing.verdict == Verdict::allowed &&
                    stack.access_to(member.interface) != nullptr) {
                    add_once(summary.providers, stack.provider);
                }
            }
        }
        summary.preference = std::max(summary.preference, preference);
    }
    return summary;
}

// libfabric is silent about what is broken, so the providers that should be there are added to the list.
void add_missing_providers(const Job& job, Summary& summary)
{
    const auto lists = [&](Fit fit) {
        return std::ranges::any_of(summary.providers, [&](const std::string& provider) {
            return fit_of(provider, summary.device) == fit;
        });
    };
    if (summary.device && summary.device->kind != Rdma::none && !lists(Fit::own)) {
        const std::string expected = expected_stack(*summary.device);
        if (judge(expected, job.policy.providers, job.policy.deny).verdict == Verdict::allowed) {
            add_once(summary.providers, expected);
        }
    }
    if (summary.broken && !summary.merit.unconfigured) {
        for (const Stack& stack : job.nodes[0].stacks) {
            if (stack.standing.verdict == Verdict::allowed && !protocol_of(stack.provider).empty()) {
                add_once(summary.providers, stack.provider);
            }
        }
    }
}

// The stack as the first node that has it describes it.
Stack typical_stack(const Job& job, const std::string& provider)
{
    for (const NodeRecord& node : job.nodes) {
        if (const Stack* stack = node.stack(provider)) {
            return *stack;
        }
    }
    return {provider, addressed_by_ip(provider) != true, true, judge(provider, job.policy.providers, {})};
}

// Gives false if some node simply lacks the card, which is nobody's fault.
bool find_flaw(const Job& job, Ranking& ranking, Candidate& candidate, bool needs_card)
{
    const Network& network = ranking.networks[candidate.network];
    std::map<Lack, std::vector<std::string>> names;
    std::map<Lack, const Interface*> examples;
    for (std::size_t index = 0; index < job.nodes.size(); ++index) {
        const NodeRecord& node = job.nodes[index];
        for (const Member& member : network.on(index)) {
            const Lack lack = lack_of(node, member, candidate.provider, candidate.opaque, needs_card);
            if (lack != Lack::nothing) {
                names[lack].push_back(node.name);
                examples.emplace(lack, &member.in(node));
            }
        }
    }
    if (names.empty()) {
        return true;
    }
    const auto& [lack, example] = *examples.begin();
    const std::string where = fold_names(names[lack]);
    if (lack == Lack::card) {
        ranking.mismatches.push_back({fmt::format("{} on {}", candidate.provider, network.name),
                                      fmt::format("no RDMA device on {}", where)});
        return false;
    }
    candidate.flaw = describe_lack(lack, *example, candidate.provider, where);
    return true;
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

std::string why_rejected(const Job& job, const Interface& interface, const Duplicates& duplicates)
{
    if (interface.standing.verdict == Verdict::denied) {
        return "denied by " + job.policy.deny.origin;
    }
    if (interface.standing.verdict == Verdict::unselected) {
        return "not selected by " + job.policy.interfaces.origin;
    }
    if (job.spans_nodes() && interface.medium == Medium::loopback) {
        return "loopback does not leave the node";
    }
    if (interface.state != LinkState::up) {
        return "it " + describe(interface.state);
    }
    if (!is_eligible(interface, job.spans_nodes())) {
        return "a bridge that does not leave the node";
    }
    for (const IpAddress& address : interface.addresses) {
        if (duplicates.contain(address)) {
            return fmt::format("several nodes have the address {}", address.host());
        }
    }
    return interface.addresses.empty() ? "it has no IP address" : "";
}

} // namespace

Ranking rank_candidates(const Job& job)
{
    Ranking ranking;
    ranking.networks = find_networks(job);
    std::vector<Summary> summaries;
    for (const Network& network : ranking.networks) {
        summaries.push_back(summarize(job, network));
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
            const Stack stack = typical_stack(job, provider);
            const bool on_device = summary.device && stack.rma && !stack.reaches.empty() &&
                                   stack.reaches[0].domain.starts_with(summary.device->name);
            const Fit fit = fit_of(provider, summary.device, on_device);
            Candidate candidate = {provider, index, stack.opaque};
            if (find_flaw(job, ranking, candidate, fit <= Fit::rdma || core_of(provider) == "verbs")) {
                scored.emplace_back(score({summary.merit, summary.preference, stack.standing.preference, fit,
                                           order_of(provider), candidate.flaw.has_value(),
                                           network.members.size(), network.one_subnet}),
                                    std::move(candidate));
            }
        }
    }

    std::ranges::stable_sort(scored, {}, &std::pair<Score, Candidate>::first);
    const Score* best = nullptr;
    for (auto& [points, candidate] : scored) {
        if (best != nullptr) {
            candidate.merit_lacked = merit_lacked(points, *best);
        } else if (!candidate.flaw) {
            best = &points;
        }
        ranking.candidates.push_back(std::move(candidate));
    }
    return ranking;
}

std::vector<Rejection> rejections(const Job& job, const Ranking& ranking)
{
    const Duplicates duplicates(job);
    std::vector<bool> in_use(ranking.networks.size());
    for (const Candidate& candidate : ranking.candidates) {
        in_use[candidate.network] = true;
    }

    std::map<std::pair<std::string, std::string>, std::vector<std::string>> nodes; // by subject and reason
    for (std::size_t index = 0; index < job.nodes.size(); ++index) {
        const NodeRecord& node = job.nodes[index];
        std::vector<std::string> reasons(node.interfaces.size(), "the other nodes have nothing like it");
        for (std::size_t network = 0; network < in_use.size(); ++network) {
            for (const Member& member : ranking.networks[network].on(index)) {
                std::string& reason = reasons[member.interface];
                reason =
                    in_use[network] || reason.empty() ? "" : "no provider that may be used is offered on it";
            }
        }
        for (std::size_t position = 0; position < reasons.size(); ++position) {
            if (!reasons[position].empty()) {
                const std::string own = why_rejected(job, node.interfaces[position], duplicates);
                nodes[{node.interfaces[position].label(), own.empty() ? reasons[position] : own}].push_back(
                    node.name);
            }
        }
        for (const Stack& stack : node.stacks) {
            if (stack.standing.verdict == Verdict::denied) {
                nodes[{stack.provider, "denied by " + job.policy.deny.origin}].push_back(node.name);
            } else if (stack.standing.verdict == Verdict::unselected) {
                nodes[{stack.provider, "not selected by " + job.policy.providers.origin}].push_back(
                    node.name);
            }
        }
    }

    std::vector<Rejection> list = ranking.mismatches;
    for (const auto& [key, names] : nodes) {
        const bool everywhere = names.size() == job.nodes.size();
        list.push_back(
            {everywhere ? key.first : fmt::format("{} on {}", key.first, fold_names(names)), key.second});
    }
    return list;
}

} // namespace moor::plan

#include "launch/envoy.hpp"

#include "base/error.hpp"
#include "boot/allocation.hpp"
#include "boot/launch.hpp"
#include "launch/fleet.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <iterator>

namespace moor::launch {
namespace {

// For ssh or srun to notice that the wardens have gone.
constexpr auto time_for_couriers = std::chrono::seconds(5);

Fleet::Voyage plan_voyage(boot::EnvoyBrief envoy)
{
    boot::AgentBrief& brief = envoy.brief;
    // Unlike mpiexec, a spawn speaks for its whole step, so the step's other tasks make no difference.
    const HostList allocation = slurm_hosts(boot::Allocation::in(brief.environment));
    Fleet::Voyage voyage = {.hosts = {}, .orders = {}, .by_srun = !brief.command.goes_by_ssh};
    for (boot::Berth& berth : envoy.berths) {
        const bool is_allocated =
            std::ranges::find(allocation, berth.node_name, &Slots::host) != allocation.end();
        voyage.by_srun = voyage.by_srun && is_allocated;
        voyage.hosts.push_back({berth.node_name, false, is_allocated, std::move(berth.ranks)});
    }
    voyage.program = brief.command.carrier_program;
    voyage.ports = brief.wishes.policy(brief.environment).ports.value_or(plan::PortRange{});
    brief.command.streams = {.are_relayed = true, .is_terminal = brief.command.streams.is_terminal};
    voyage.orders = {std::move(brief), {}, "/"};
    return voyage;
}

} // namespace

void run_envoy()
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Fleet::Voyage voyage = plan_voyage(plan::decode<boot::EnvoyBrief>(boot::take_brief()));

    boot::Loop loop;
    std::optional<Fleet> fleet;
    std::string trouble;
    Printer printer(loop, voyage.orders.brief.command.streams, false, {[&] { fleet->resume(); }, [](int) {}});
    try {
        fleet.emplace(loop, printer, std::move(voyage), [&](const std::string& text) { trouble = text; });
        while (trouble.empty() && (!fleet->has_gathered() || fleet->has_wardens())) {
            loop.turn();
        }
    } catch (const Error& error) {
        trouble = error.what();
    }
    bool is_overdue = !trouble.empty();
    const auto deadline = loop.after(time_for_couriers, [&] { is_overdue = true; });
    while (!is_overdue && fleet->has_couriers()) {
        loop.turn();
    }
    printer.finish();
    while (!printer.is_idle()) {
        loop.turn();
    }
    dprintf(boot::inherited::trouble, "%s", trouble.c_str());
}

} // namespace moor::launch

#include "mpiexec/remote_spawn.hpp"

#include "mpiexec/proxy_set.hpp"
#include "rpc/daemons.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <iterator>

namespace moor::mpiexec {
namespace {

// For ssh or srun to notice that the wardens have gone.
constexpr auto time_for_couriers = std::chrono::seconds(5);

ProxySet::Voyage plan_voyage(rpc::RemoteSpawnConfig envoy)
{
    rpc::AgentConfig& brief = envoy.agent_config;
    // Unlike mpiexec, a spawn speaks for its whole step, so the step's other tasks make no difference.
    const hosts::HostList allocation = hosts::slurm_hosts(slurm::Allocation::from(brief.environment));
    ProxySet::Voyage voyage = {.hosts = {}, .orders = {}, .by_srun = !brief.command.uses_ssh};
    for (rpc::NodeRanks& berth : envoy.node_ranks) {
        const bool is_allocated =
            std::ranges::find(allocation, berth.node_name, &hosts::Slots::host) != allocation.end();
        voyage.by_srun = voyage.by_srun && is_allocated;
        voyage.hosts.push_back({berth.node_name, false, is_allocated, std::move(berth.ranks)});
    }
    voyage.program = brief.command.launch_program;
    voyage.ports = brief.network_options.policy(brief.environment).ports.value_or(PortRange{});
    brief.command.streams = {.are_relayed = true, .is_terminal = brief.command.streams.is_terminal};
    voyage.orders = {std::move(brief), {}, "/"};
    return voyage;
}

} // namespace

void run_envoy()
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    ProxySet::Voyage voyage = plan_voyage(decode<rpc::RemoteSpawnConfig>(rpc::read_inherited_config()));

    os::EventLoop loop;
    std::optional<ProxySet> fleet;
    std::string trouble;
    OutputMerger printer(loop, voyage.orders.brief.command.streams, false,
                         {[&] { fleet->resume(); }, [](int) {}});
    try {
        fleet.emplace(loop, printer, std::move(voyage), [&](const std::string& text) { trouble = text; });
        while (trouble.empty() && (!fleet->has_gathered() || fleet->has_wardens())) {
            loop.run_once();
        }
    } catch (const Error& error) {
        trouble = error.what();
    }
    bool is_overdue = !trouble.empty();
    const auto deadline = loop.after(time_for_couriers, [&] { is_overdue = true; });
    while (!is_overdue && fleet->has_couriers()) {
        loop.run_once();
    }
    printer.finish();
    while (!printer.is_idle()) {
        loop.run_once();
    }
    dprintf(rpc::inherited::error_file, "%s", trouble.c_str());
}

} // namespace moor::mpiexec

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

// How long to wait for ssh or srun to exit after the proxies have.
constexpr auto shell_exit_timeout = std::chrono::seconds(5);

ProxySet::Launch plan_launch(rpc::RemoteSpawnConfig remote)
{
    rpc::AgentConfig& config = remote.agent_config;
    // A spawn acts for its whole step. So, unlike mpiexec, it may use the allocation even if the step has
    // other tasks.
    const hosts::HostList allocation = hosts::slurm_hosts(slurm::Allocation::from(config.environment));
    ProxySet::Launch launch = {.hosts = {}, .spec = {}, .by_srun = !config.command.uses_ssh};
    for (rpc::NodeRanks& node : remote.node_ranks) {
        const bool is_allocated =
            std::ranges::find(allocation, node.node_name, &hosts::Slots::host) != allocation.end();
        launch.by_srun = launch.by_srun && is_allocated;
        launch.hosts.push_back({node.node_name, false, is_allocated, std::move(node.ranks)});
    }
    launch.program = config.command.launch_program;
    launch.ports = config.network_options.policy(config.environment).ports.value_or(PortRange{});
    config.command.streams = {.are_relayed = true, .is_terminal = config.command.streams.is_terminal};
    launch.spec = {std::move(config), {}, "/"};
    return launch;
}

} // namespace

void run_remote_spawn()
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    ProxySet::Launch launch = plan_launch(decode<rpc::RemoteSpawnConfig>(rpc::read_inherited_config()));

    os::EventLoop loop;
    std::optional<ProxySet> proxies;
    std::string failure;
    OutputMerger merger(loop, launch.spec.agent_config.command.streams, false,
                        {[&] { proxies->resume(); }, [](int) {}});
    try {
        proxies.emplace(loop, merger, std::move(launch), [&](const std::string& text) { failure = text; });
        while (failure.empty() && (!proxies->have_all_connected() || proxies->has_proxies())) {
            loop.run_once();
        }
    } catch (const Error& error) {
        failure = error.what();
    }
    bool is_overdue = !failure.empty();
    const auto deadline = loop.after(shell_exit_timeout, [&] { is_overdue = true; });
    while (!is_overdue && proxies->has_remote_shells()) {
        loop.run_once();
    }
    merger.finish();
    while (!merger.is_idle()) {
        loop.run_once();
    }
    dprintf(rpc::inherited::error_file, "%s", failure.c_str());
}

} // namespace moor::mpiexec

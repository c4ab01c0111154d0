// moor-agent, the daemon that the plugins, mpiexec and libmpi start. Its one argument selects its role: an
// agent, a step's hub, a child job's hub, a fork server or a prober.
#include "agent/agent.hpp"
#include "agent/fork_server_process.hpp"
#include "hosts/host_list.hpp"
#include "hub/child_hub.hpp"
#include "hub/daemon.hpp"
#include "os/descriptor.hpp"
#include "prober/prober.hpp"
#include "rpc/daemons.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

using namespace moor;

namespace {

template <class Config>
Config read_config()
{
    return decode<Config>(rpc::read_inherited_config());
}

// A singleton in a Slurm allocation may spawn on all of the allocation's nodes.
void add_allocation_hosts(rpc::AgentConfig& config)
{
    if (config.task_parent != rpc::TaskParent::other_launcher || config.size != 1) {
        return;
    }
    try {
        const std::string own_name = slurm::Allocation::from(config.environment).node_name;
        for (const hosts::Slots& slots : hosts::slurm_hosts(config.environment)) {
            config.command.hosts.push_back(
                {slots.host == own_name ? config.node_name : slots.host, slots.count});
        }
    } catch (const Error&) { // a bad node list must not stop a job that may never spawn
    }
}

} // namespace

int main(int argc, char** argv)
{
    os::reserve_standard_streams();
    const std::string_view role = argc == 2 ? argv[1] : "";
    try {
        if (role == "agent") {
            auto config = read_config<rpc::AgentConfig>();
            add_allocation_hosts(config);
            agent::apply_spawn_info(config.spawn_info);
            agent::Agent(std::move(config)).serve();
        } else if (role == "hub") {
            hub::run_hub(read_config<rpc::HubConfig>());
        } else if (role == "child-hub") {
            hub::run_child_hub(read_config<rpc::HubConfig>());
        } else if (role == "fork-server") {
            agent::run_fork_server();
        } else if (role == "prober") {
            prober::run_prober();
        } else if (role == "--version") {
            fmt::print("moor-agent (Moor MPI) {}\n", PACKAGE_VERSION);
        } else {
            fmt::print("Usage: moor-agent agent|hub|child-hub|fork-server|prober\n"
                       "Serves one job. Moor's Slurm plugins, mpiexec and libmpi start it; people do not.\n");
            return role == "--help" ? 0 : 2;
        }
    } catch (const std::exception& error) {
        report(fmt::format("the job's {} has failed: {}", role, error.what()));
        return 1;
    }
    return 0;
}

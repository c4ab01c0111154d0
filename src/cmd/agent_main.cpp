// moor-agent, the helper that the plugins, mpiexec and libmpi start. It has four roles.
#include "agent/agent.hpp"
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

template <class Brief>
Brief read_brief()
{
    return decode<Brief>(rpc::read_inherited_config());
}

// A process that runs alone in a Slurm allocation may spawn on all of its nodes.
void offer_allocation(rpc::AgentConfig& brief)
{
    if (brief.task_parent != rpc::TaskParent::other_launcher || brief.size != 1) {
        return;
    }
    try {
        const std::string own_name = slurm::Allocation::from(brief.environment).node_name;
        for (const hosts::Slots& slots : hosts::slurm_hosts(brief.environment)) {
            brief.command.hosts.push_back(
                {slots.host == own_name ? brief.node_name : slots.host, slots.count});
        }
    } catch (const Error&) { // a list that cannot be read must not stop a job that may never spawn
    }
}

} // namespace

int main(int count, char** words)
{
    os::reserve_standard_streams();
    const std::string_view role = count == 2 ? words[1] : "";
    try {
        if (role == "agent") {
            auto brief = read_brief<rpc::AgentConfig>();
            offer_allocation(brief);
            agent::enter_family(brief.spawn_info);
            agent::Agent(std::move(brief)).serve();
        } else if (role == "hub") {
            hub::run_hub(read_brief<rpc::HubConfig>());
        } else if (role == "brood") {
            hub::run_child_hub(read_brief<rpc::HubConfig>());
        } else if (role == "prober") {
            prober::run_prober();
        } else if (role == "--version") {
            fmt::print("moor-agent (Moor MPI) {}\n", PACKAGE_VERSION);
        } else {
            fmt::print("Usage: moor-agent agent|hub|brood|prober\n"
                       "Serves one job. Moor's Slurm plugins, mpiexec and libmpi start it; people do not.\n");
            return role == "--help" ? 0 : 2;
        }
    } catch (const std::exception& error) {
        report(fmt::format("the job's {} has failed: {}", role, error.what()));
        return 1;
    }
    return 0;
}

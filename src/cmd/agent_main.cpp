// moor-agent, the helper that the plugins, mpiexec and libmpi start. It has four roles.
#include "agent/agent.hpp"
#include "agent/prober.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "boot/allocation.hpp"
#include "boot/hub/brood.hpp"
#include "boot/hub/daemon.hpp"
#include "boot/launch.hpp"
#include "launch/hosts.hpp"

using namespace moor;

namespace {

template <class Brief>
Brief read_brief()
{
    return plan::decode<Brief>(boot::take_brief());
}

// A process that runs alone in a Slurm allocation may spawn on all of its nodes.
void offer_allocation(boot::AgentBrief& brief)
{
    if (brief.tasks != boot::Tasks::unknown || brief.size != 1) {
        return;
    }
    try {
        const std::string own_name = boot::Allocation::in(brief.environment).node_name;
        for (const launch::Slots& slots : launch::slurm_hosts(brief.environment)) {
            brief.command.hosts.push_back(
                {slots.host == own_name ? brief.node_name : slots.host, slots.count});
        }
    } catch (const Error&) { // a list that cannot be read must not stop a job that may never spawn
    }
}

} // namespace

int main(int count, char** words)
{
    reserve_standard_streams();
    const std::string_view role = count == 2 ? words[1] : "";
    try {
        if (role == "agent") {
            auto brief = read_brief<boot::AgentBrief>();
            offer_allocation(brief);
            agent::enter_family(brief.lineage);
            agent::Agent(std::move(brief)).serve();
        } else if (role == "hub") {
            boot::run_hub(read_brief<boot::HubBrief>());
        } else if (role == "brood") {
            boot::run_brood_hub(read_brief<boot::HubBrief>());
        } else if (role == "prober") {
            agent::run_prober();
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

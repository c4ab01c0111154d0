#include "plugins/common/task.hpp"

#include "plugins/common/srun.hpp"
#include "rpc/blocking_connection.hpp"
#include "rpc/daemons.hpp"
#include "rpc/messages.hpp"
#include "rpc/task_variables.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"

#include <set>

namespace moor::plugin {
namespace {

// It takes a few milliseconds, or as long as hwloc needs on a node with several NICs.
constexpr auto time_for_pinning = std::chrono::seconds(10);

rpc::HubContact read_invitation(const TaskHook& hook, const slurm::SlurmStep& step)
{
    const std::string text = os::get_variable(hook.environment, Summons::variable).value_or("");
    if (text.empty()) {
        fail(
            "srun has not loaded Moor's plugin\n  try: the same plugstack.conf on every node that runs srun");
    }
    Summons summons;
    try {
        summons = decode<Summons>(rpc::from_versioned_hex(text));
    } catch (const Error& error) {
        fail("cannot read what srun's plugin sent: {}\n  try: the same release of Moor on every node",
             error.what());
    }
    if (!summons.invitation) {
        fail("{}", summons.trouble);
    }
    summons.invitation->addresses = step.srun_addresses;
    return *summons.invitation;
}

rpc::AgentConfig brief_for(const TaskHook& hook, const slurm::Allocation& slurm, const rpc::RankEnv& ticket)
{
    const slurm::SlurmStep& step = *slurm.step;
    if (step.local_ranks.empty()) {
        fail("Slurm's list of this node's tasks, in SLURM_GTIDS, cannot be read");
    }
    rpc::AgentConfig brief = {read_invitation(hook, step), "", slurm.node_name, step.local_ranks,
                              ticket.size};
    brief.socket = brief.hub_contact.agent_socket(brief.ranks.front());
    brief.nodes = step.nodes;
    brief.network_options = hook.wishes;
    brief.environment = hook.environment;
    os::unset_variable(brief.environment, Summons::variable);
    brief.task_parent =
        hook.exit_reports >= 0 ? rpc::TaskParent::slurm_with_reports : rpc::TaskParent::slurm_without_reports;
    brief.parent_pid = getppid();
    brief.can_use_pmix = ticket.has_pmix;
    return brief;
}

rpc::TaskAssignment enrol(os::Descriptor socket, const rpc::RegisterTask& request)
{
    rpc::BlockingConnection agent(std::move(socket));
    agent.send(request);
    const Instant deadline = Clock::now() + time_for_pinning;
    while (!agent.is_closed() && Clock::now() < deadline) {
        if (const auto answer = agent.receive(deadline - Clock::now())) {
            return answer->as<rpc::TaskAssignment>();
        }
    }
    if (agent.is_closed()) {
        fail("it ended as it started\n  try: run `{} --version` there, in the job's environment",
             rpc::agent_program(rpc::CallerLocation::plugin));
    }
    return {};
}

os::Environment without_inherited_rank(os::Environment environment)
{
    rpc::drop_moor_task_variables(environment);
    os::unset_variables(environment, {"SLURM_MOOR_*"});
    return environment;
}

// Gives the task that environment, by changing only what differs.
void replace_environment(const TaskHook& hook, const os::Environment& environment)
{
    const std::set<std::string> before(hook.environment.begin(), hook.environment.end());
    const std::set<std::string> after(environment.begin(), environment.end());
    const auto name_of = [](const std::string& entry) { return entry.substr(0, entry.find('=')); };
    for (const std::string& entry : before) {
        if (!after.contains(entry)) {
            hook.unset(name_of(entry).c_str());
        }
    }
    for (const std::string& entry : after) {
        if (!before.contains(entry)) {
            hook.set(name_of(entry).c_str(), entry.substr(entry.find('=') + 1));
        }
    }
}

} // namespace

void prepare_task(const TaskHook& hook)
{
    os::Environment environment = without_inherited_rank(hook.environment);
    const rpc::VariableSetter set = [&](const char* name, const std::string& value) {
        os::set_variable(environment, name, value);
    };

    // Unlike the items of spank_get_item, the variables count across the components of a heterogeneous job.
    slurm::Allocation slurm = slurm::Allocation::from(environment);
    const slurm::SlurmStep& step = slurm.step.emplace(slurm::SlurmStep::from(environment));
    rpc::RankEnv ticket = {step.rank, step.tasks, "", hook.wishes};
    ticket.slurm_step = slurm.job + "." + step.id;
    ticket.has_pmix = rpc::is_pmix_of_step(rpc::LauncherFingerprint::from(environment).pmix, slurm);
    const bool wants_pmi = step.tasks > 1 && os::get_variable(hook.environment, mpi_marker);

    rpc::TaskAssignment pinned;
    try {
        const rpc::AgentConfig brief = brief_for(hook, slurm, ticket);
        ticket.socket = brief.socket;
        pinned = enrol(rpc::connect_or_start_agent(rpc::CallerLocation::plugin, brief, hook.exit_reports),
                       {ticket.rank, hook.may_narrow, wants_pmi});
        rpc::set_nic_variables(pinned.task, set);
        if (pinned.cpus_narrowed) {
            os::bind_to_cpus(pinned.task.cpus);
        }
    } catch (const Error& error) {
        ticket.socket = "moor/step/" + ticket.slurm_step;
        ticket.agent_error = error.what();
    }
    if (wants_pmi) {
        rpc::redirect_pmi(environment, pinned.pmi, step.rank);
    }
    rpc::set_position_variables({step.rank, step.tasks, step.local_ranks}, environment, set);
    ticket.fingerprint = rpc::LauncherFingerprint::from(environment);
    ticket.export_variables(set);
    replace_environment(hook, environment);
}

void forget_inherited_rank(const TaskHook& hook)
{
    replace_environment(hook, without_inherited_rank(hook.environment));
}

} // namespace moor::plugin

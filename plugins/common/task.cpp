#include "plugins/common/task.hpp"

#include "os/affinity.hpp"
#include "plugins/common/srun.hpp"
#include "rpc/blocking_connection.hpp"
#include "rpc/daemons.hpp"
#include "rpc/messages.hpp"
#include "rpc/rank_env.hpp"
#include "rpc/task_variables.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"

#include <set>

namespace moor::plugin {
namespace {

// The agent needs a few milliseconds, unless it is loaded from a busy file server.
constexpr auto assignment_timeout = std::chrono::seconds(10);

StepHub read_step_hub(const os::Environment& environment)
{
    const std::string text = os::get_variable(environment, StepHub::variable).value_or("");
    if (text.empty()) {
        return {.error = "srun has not loaded Moor's plugin\n"
                         "  try: the same plugstack.conf on every node that runs srun"};
    }
    try {
        return decode<StepHub>(rpc::from_versioned_hex(text));
    } catch (const Error& error) {
        return {.error = fmt::format("cannot read what srun's plugin sent: {}\n"
                                     "  try: the same release of Moor on every node",
                                     error.what())};
    }
}

rpc::AgentConfig agent_config_for(const TaskHook& hook, const StepHub& step_hub,
                                  const slurm::Allocation& slurm, const rpc::RankEnv& rank_env)
{
    const slurm::SlurmStep& step = *slurm.step;
    if (!step_hub.contact) {
        fail("{}", step_hub.error);
    }
    if (step.local_ranks.empty()) {
        fail("Slurm's list of this node's tasks, in SLURM_GTIDS, cannot be read");
    }
    rpc::AgentConfig config = {*step_hub.contact, "", slurm.node_name, step.local_ranks, rank_env.size};
    if (config.hub_contact.addresses.empty()) {
        config.hub_contact.addresses = step.srun_addresses;
    }
    config.socket = config.hub_contact.agent_socket(config.ranks.front());
    config.nodes = step.nodes;
    config.network_options = rank_env.network_options;
    config.environment = hook.environment;
    os::unset_variable(config.environment, StepHub::variable);
    config.task_parent =
        hook.exit_reports >= 0 ? rpc::TaskParent::slurm_with_reports : rpc::TaskParent::slurm_without_reports;
    config.parent_pid = getppid();
    config.can_use_pmix = rank_env.has_pmix;
    config.waits_for_children = step_hub.waits_for_children;
    return config;
}

rpc::TaskAssignment register_with_agent(os::Descriptor socket, const rpc::RegisterTask& request)
{
    rpc::BlockingConnection agent(std::move(socket));
    agent.send(request);
    const Instant deadline = Clock::now() + assignment_timeout;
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

// Makes this the task's environment, by changing only the variables that differ.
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
    const StepHub step_hub = read_step_hub(hook.environment);
    if (step_hub.is_off || is_turned_off(hook.environment)) {
        drop_inherited_rank(hook);
        return;
    }
    os::Environment environment = without_inherited_rank(hook.environment);
    const rpc::VariableSetter set = [&](const char* name, const std::string& value) {
        os::set_variable(environment, name, value);
    };

    // Unlike the items of spank_get_item, the variables count across the components of a heterogeneous job.
    slurm::Allocation slurm = slurm::Allocation::from(environment);
    const slurm::SlurmStep& step = slurm.step.emplace(slurm::SlurmStep::from(environment));
    rpc::RankEnv rank_env = {step.rank, step.tasks, "", hook.network_options, step.local_ranks};
    rank_env.network_options.listens_at_host_name = step_hub.listens_at_host_name;
    rank_env.scancel = slurm::command_beside(getpid(), "scancel");
    rank_env.slurm_step = slurm.job + "." + step.id;
    rank_env.has_pmix = rpc::is_pmix_of_step(rpc::LauncherFingerprint::from(environment).pmix, slurm);
    const bool wants_pmi = step.tasks > 1 && os::get_variable(hook.environment, mpi_marker);

    rpc::TaskAssignment assignment;
    try {
        const rpc::AgentConfig config = agent_config_for(hook, step_hub, slurm, rank_env);
        rank_env.socket = config.socket;
        assignment = register_with_agent(
            rpc::connect_or_start_agent(rpc::CallerLocation::plugin, config, hook.exit_reports),
            {rank_env.rank, hook.may_narrow_cpus, wants_pmi, os::own_gpu_access(environment)});
        rpc::set_nic_variables(assignment.task, set);
        if (assignment.cpus_narrowed) {
            os::bind_to_cpus(assignment.task.cpus);
        }
    } catch (const Error& error) {
        rank_env.socket = "moor/step/" + rank_env.slurm_step;
        rank_env.agent_error = error.what();
    }
    if (wants_pmi) {
        rpc::redirect_pmi(environment, assignment.pmi, step.rank);
    }
    rpc::set_position_variables({step.rank, step.tasks, step.local_ranks}, environment, set);
    rank_env.fingerprint = rpc::LauncherFingerprint::from(environment);
    rank_env.export_variables(set);
    replace_environment(hook, environment);
}

void drop_inherited_rank(const TaskHook& hook)
{
    replace_environment(hook, without_inherited_rank(hook.environment));
}

} // namespace moor::plugin

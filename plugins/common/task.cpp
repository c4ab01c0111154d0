#include "plugins/common/task.hpp"

#include "base/error.hpp"
#include "boot/allocation.hpp"
#include "boot/caller.hpp"
#include "boot/launch.hpp"
#include "boot/messages.hpp"
#include "boot/task_variables.hpp"
#include "plugins/common/srun.hpp"

#include <set>

namespace moor::plugin {
namespace {

// It takes a few milliseconds, or as long as hwloc needs on a node with several NICs.
constexpr auto time_for_pinning = std::chrono::seconds(10);

boot::Invitation read_invitation(const TaskHook& hook, const boot::SlurmStep& step)
{
    const std::string text = boot::variable(hook.environment, Summons::variable).value_or("");
    if (text.empty()) {
        fail(
            "srun has not loaded Moor's plugin\n  try: the same plugstack.conf on every node that runs srun");
    }
    Summons summons;
    try {
        summons = plan::decode<Summons>(boot::from_text(text));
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

boot::AgentBrief brief_for(const TaskHook& hook, const boot::Allocation& slurm, const boot::Ticket& ticket)
{
    const boot::SlurmStep& step = *slurm.step;
    if (step.local_ranks.empty()) {
        fail("Slurm's list of this node's tasks, in SLURM_GTIDS, cannot be read");
    }
    boot::AgentBrief brief = {read_invitation(hook, step), "", slurm.node_name, step.local_ranks,
                              ticket.size};
    brief.socket = brief.invitation.agent_socket(brief.ranks.front());
    brief.nodes = step.nodes;
    brief.wishes = hook.wishes;
    brief.environment = hook.environment;
    boot::unset_variable(brief.environment, Summons::variable);
    brief.tasks = hook.exit_reports >= 0 ? boot::Tasks::reported : boot::Tasks::watched;
    brief.parent = getppid();
    brief.can_regroup = ticket.has_pmix;
    return brief;
}

boot::Pinned enrol(Descriptor socket, const boot::Enrol& request)
{
    boot::Caller agent(std::move(socket));
    agent.send(request);
    const Instant deadline = Clock::now() + time_for_pinning;
    while (!agent.is_closed() && Clock::now() < deadline) {
        if (const auto answer = agent.receive(deadline - Clock::now())) {
            return answer->as<boot::Pinned>();
        }
    }
    if (agent.is_closed()) {
        fail("it ended as it started\n  try: run `{} --version` there, in the job's environment",
             boot::agent_program(boot::Origin::plugin));
    }
    return {};
}

boot::Environment without_inherited_rank(boot::Environment environment)
{
    boot::drop_moors_task_variables(environment);
    boot::unset_variables(environment, {"SLURM_MOOR_*"});
    return environment;
}

// Gives the task that environment, by changing only what differs.
void replace_environment(const TaskHook& hook, const boot::Environment& environment)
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
    boot::Environment environment = without_inherited_rank(hook.environment);
    const boot::Setter set = [&](const char* name, const std::string& value) {
        boot::set_variable(environment, name, value);
    };

    // Unlike the items of spank_get_item, the variables count across the components of a heterogeneous job.
    boot::Allocation slurm = boot::Allocation::in(environment);
    const boot::SlurmStep& step = slurm.step.emplace(boot::SlurmStep::in(environment));
    boot::Ticket ticket = {step.rank, step.tasks, "", hook.wishes};
    ticket.slurm_step = slurm.job + "." + step.id;
    ticket.has_pmix = boot::is_pmix_of_step(boot::LauncherMarks::in(environment).pmix, slurm);
    const bool wants_pmi = step.tasks > 1 && boot::variable(hook.environment, mpi_marker);

    boot::Pinned pinned;
    try {
        const boot::AgentBrief brief = brief_for(hook, slurm, ticket);
        ticket.socket = brief.socket;
        pinned = enrol(boot::meet_agent(boot::Origin::plugin, brief, hook.exit_reports),
                       {ticket.rank, hook.may_narrow, wants_pmi});
        boot::show_pinning(pinned.task, set);
        if (pinned.narrowed) {
            boot::bind_self(pinned.task.cpus);
        }
    } catch (const Error& error) {
        ticket.socket = "moor/step/" + ticket.slurm_step;
        ticket.trouble = error.what();
    }
    if (wants_pmi) {
        boot::offer_pmi(environment, pinned.pmi, step.rank);
    }
    boot::show_place({step.rank, step.tasks, step.local_ranks}, environment, set);
    ticket.marks = boot::LauncherMarks::in(environment);
    ticket.issue(set);
    replace_environment(hook, environment);
}

void forget_inherited_rank(const TaskHook& hook)
{
    replace_environment(hook, without_inherited_rank(hook.environment));
}

} // namespace moor::plugin

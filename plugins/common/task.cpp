#include "plugins/common/task.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "boot/caller.hpp"
#include "boot/launch.hpp"
#include "boot/messages.hpp"
#include "plan/names.hpp"
#include "plugins/common/srun.hpp"

namespace moor::plugin {
namespace {

// It takes a few milliseconds, or as long as hwloc needs on a node with several NICs.
constexpr auto time_for_pinning = std::chrono::seconds(10);

// Slurm's variables for a task. Unlike the items of spank_get_item, they count across all the components
// of a heterogeneous job.
class SlurmTask {
public:
    explicit SlurmTask(const boot::Environment& environment) : environment_(environment) {}

    std::string text(const char* name) const { return boot::variable(environment_, name).value_or(""); }

    int number(const char* name) const { return read_number(name, text(name)); }

    std::vector<Rank> local_ranks() const
    {
        std::vector<Rank> ranks;
        for (const std::string& word : plan::split(text("SLURM_GTIDS"), ",")) {
            ranks.push_back(read_number("SLURM_GTIDS", word));
        }
        if (ranks.empty() || !std::is_sorted(ranks.begin(), ranks.end())) {
            fail("Slurm lists this node's tasks as SLURM_GTIDS={}", text("SLURM_GTIDS"));
        }
        return ranks;
    }

    // A step that is started from another inherits that one's variables.
    bool has_pmix() const { return text("PMIX_NAMESPACE").ends_with("." + text("SLURM_STEP_ID")); }

    // Where this node sees srun.
    std::vector<plan::IpAddress> srun_addresses() const
    {
        std::vector<plan::IpAddress> addresses;
        for (const char* name : {"SLURM_SRUN_COMM_HOST", "SLURM_LAUNCH_NODE_IPADDR"}) {
            const auto address = plan::IpAddress::parse(text(name));
            if (address && (addresses.empty() || addresses.front() != *address)) {
                addresses.push_back(*address);
            }
        }
        return addresses;
    }

private:
    static int read_number(const char* name, const std::string& word)
    {
        const auto value = parse_integer(word);
        if (!value || *value < 0 || *value > INT32_MAX) {
            fail("Slurm gives {}={}", name, word);
        }
        return static_cast<int>(*value);
    }

    const boot::Environment& environment_;
};

boot::Invitation read_invitation(const SlurmTask& task)
{
    const std::string text = task.text(Summons::variable);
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
    summons.invitation->addresses = task.srun_addresses();
    return *summons.invitation;
}

boot::AgentBrief brief_for(const TaskHook& hook, const boot::Ticket& ticket)
{
    const SlurmTask task(hook.environment);
    boot::AgentBrief brief = {read_invitation(task), "", task.text("SLURMD_NODENAME"), task.local_ranks(),
                              ticket.size};
    brief.socket = brief.invitation.agent_socket(brief.ranks.front());
    brief.nodes = task.number("SLURM_STEP_NUM_NODES");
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

} // namespace

void prepare_task(const TaskHook& hook)
{
    forget_inherited_rank(hook);
    const SlurmTask task(hook.environment);
    boot::Ticket ticket = {task.number("SLURM_PROCID"),
                           task.number("SLURM_STEP_NUM_TASKS"),
                           "",
                           hook.wishes,
                           boot::LauncherMarks::in(hook.environment),
                           task.text("SLURM_JOB_ID") + "." + task.text("SLURM_STEP_ID"),
                           task.has_pmix()};
    try {
        const boot::AgentBrief brief = brief_for(hook, ticket);
        ticket.socket = brief.socket;
        const boot::Pinned pinned = enrol(boot::meet_agent(boot::Origin::plugin, brief, hook.exit_reports),
                                          {ticket.rank, hook.may_narrow});
        boot::show_pinning(pinned.task, hook.set);
        if (pinned.narrowed) {
            boot::bind_self(pinned.task.cpus);
        }
    } catch (const Error& error) {
        ticket.socket = "moor/step/" + ticket.slurm_step;
        ticket.trouble = error.what();
    }
    ticket.issue(hook.set);
}

void forget_inherited_rank(const TaskHook& hook)
{
    for (const std::string& entry : hook.environment) {
        if (entry.starts_with("MOOR_RANK") || entry.starts_with("SLURM_MOOR_")) {
            hook.unset(entry.substr(0, entry.find('=')).c_str());
        }
    }
}

} // namespace moor::plugin

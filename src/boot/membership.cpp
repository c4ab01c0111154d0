// Finds out how this process was launched, and so how it meets its agent.
#include "boot/membership.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/variables.hpp"
#include "boot/allocation.hpp"
#include "boot/launch.hpp"
#include "boot/member.hpp"
#include "boot/own_job.hpp"
#include "boot/pmi.hpp"
#include "boot/socket.hpp"
#include "boot/task_variables.hpp"

namespace moor::boot {
namespace {

// Set by a rank that speaks PMI-1, for the programs that it runs with the launcher's socket closed.
constexpr const char* pmi_holder = "MOOR_RANK_PMI";

std::string marks_as_text(const Environment& environment)
{
    const LauncherMarks marks = LauncherMarks::in(environment);
    return marks.pmi + marks.pmix;
}

// A job of one that needs no network needs no agent either.
class Singleton final : public Membership {
public:
    const Identity& identity() const override { return identity_; }
    NodeId node_of(Rank) const override { return {}; }
    std::string node_name(NodeId) const override { return own_host_name(); }
    std::vector<std::uint64_t> sites() const override { return {site_named(own_host_name())}; }
    const std::vector<Rank>& neighbours() const override { return neighbours_; }
    Descriptor take_shared_memory() override { return {}; }
    bool uses_network() const override { return false; }
    std::vector<plan::Rail> await_rails() override { return {}; }
    plan::FabricAddress another_address() override { return {}; }
    void announce(const plan::FabricAddress&) override {}
    plan::FabricAddress address_of(Rank) const override { return {}; }
    void doubt_path(Rank, bool) override {}
    void check_alive() override {}
    void begin_leaving() override {}
    bool has_left(Duration) override { return true; }
    void rejoin() override {}

    [[noreturn]] void abort(int status, std::string_view message) override
    {
        report(message);
        exit_rank(status);
    }

private:
    Identity identity_ = {
        JobId{random_number()}, 0, 1, 0, random_number(), default_universe(own_environment(), 1)};
    std::vector<Rank> neighbours_ = {0};
};

// Starts the node's agent if no other rank has, and joins it.
std::unique_ptr<Membership> join_own_agent(const AgentBrief& brief, Rank rank, Launcher& launcher)
{
    return Member::join(meet_agent(Origin::library, brief), rank, launcher);
}

std::unique_ptr<Membership> join_alone(const Wishes& wishes, const Environment& environment)
{
    const plan::Policy policy = wishes.policy(environment);
    if (policy.shared_memory && policy.explain == plan::Explain::off && policy.errors.empty()) {
        for (const std::string& warning : policy.warnings) {
            report(warning);
        }
        return std::make_unique<Singleton>();
    }
    return start_own_job(wishes);
}

// With no plugin, rank 0 starts the hub, and the launcher carries the invitation to the other ranks.
std::unique_ptr<Membership> join_by_manager(const Wishes& wishes, const Environment& environment,
                                            Launcher& launcher)
{
    if (launcher.offers_pmix) {
        launcher.manager = std::make_unique<Pmix>();
    } else {
        launcher.manager = std::make_unique<Pmi>(environment);
        set_own_variable(pmi_holder, marks_as_text(environment));
    }
    ProcessManager& manager = *launcher.manager;
    const std::string slurm_name = Allocation::in(environment).node_name;
    const std::string node_name = slurm_name.empty() ? own_host_name() : slurm_name;
    AgentBrief brief = {{}, {}, node_name, manager.local_ranks(), manager.size(), 1, wishes, environment};
    const Rank universe = manager.universe();
    launcher.universe = universe > brief.size ? universe : default_universe(environment, brief.size);
    launcher.application = manager.application();
    const bool spans_nodes = std::ssize(brief.ranks) < brief.size;
    brief.nodes = (brief.size + brief.ranks.size() - 1) / brief.ranks.size(); // near enough for a deadline

    if (manager.rank() == 0) {
        const plan::PortRange ports = wishes.policy(environment).ports.value_or(plan::PortRange{});
        StartedHub hub = start_hub(Origin::library, spans_nodes ? std::optional(ports) : std::nullopt);
        launcher.hub_lifeline = std::move(hub.lifeline);
        brief.invitation = hub.invitation;
        if (spans_nodes) {
            brief.invitation.addresses = own_addresses();
        }
    }
    brief.invitation = plan::decode<Invitation>(manager.broadcast(plan::encode(brief.invitation)));
    brief.socket = brief.invitation.agent_socket(brief.ranks.front());
    if (spans_nodes) {
        drop_own_addresses(brief.invitation.addresses);
    }
    return join_own_agent(brief, manager.rank(), launcher);
}

std::unique_ptr<Membership> join_by_ticket(const Ticket& ticket, const Environment& environment,
                                           Launcher& launcher)
{
    launcher.application = ticket.application;
    launcher.universe = ticket.universe > 0 ? ticket.universe : default_universe(environment, ticket.size);
    if (Descriptor agent = ticket.trouble.empty() ? connect_to_name(ticket.socket) : Descriptor()) {
        if (auto member = Member::join(std::move(agent), ticket.rank, launcher)) {
            return member;
        }
    } else if (!launcher.offers_pmix) {
        fail("rank {} finds no agent on {}: {}", ticket.rank, own_host_name(),
             !ticket.trouble.empty()
                 ? ticket.trouble
                 : "nobody listens at its socket\n  likely cause: the agent was killed, the job has ended, "
                   "or the program runs in a network namespace of its own");
    }
    return join_by_manager(ticket.wishes, environment, launcher);
}

// This process has loaded Moor. A program that it runs is a job of its own, and may use any library.
void withdraw_pmi_offer(Environment& environment)
{
    for (const char* name : offered_pmi_variables(environment)) {
        unset_variable(environment, name);
        unset_own_variable(name);
    }
}

// Several copies of a program that cannot find one another would each compute alone, and exit with 0.
void refuse_copies(const Environment& environment)
{
    if (variable(environment, "MOOR_RANK_COUNT") && !variable(environment, Ticket::variable) &&
        variable(environment, "MOOR_RANK_COUNT") != "1") {
        fail("this is one of several tasks, and a wrapper has removed {}, by which it finds the others\n"
             "  try: have the wrapper keep that variable",
             Ticket::variable);
    }
    if (variable(environment, "PMI_PORT") && variable(environment, "PMI_ID")) {
        fail("the launcher offers PMI at a port, and Moor speaks it only on an inherited socket\n"
             "  try: leave out -pmi-port, or use Moor's own mpiexec");
    }
    if (const auto tasks = parse_integer(variable(environment, "PMI_SIZE").value_or("")).value_or(0);
        tasks > 1) {
        fail("this is one of {} tasks, and has no socket to their launcher in PMI_FD\n"
             "  likely cause: a wrapper has closed it, as Python's subprocess does without close_fds=False\n"
             "  try: Moor's own mpiexec, or srun --mpi=pmix",
             tasks);
    }
    if (const auto step = Allocation::in(environment).step; step && step->tasks > 1) {
        fail("this is one of {} tasks, and their launcher offers neither PMI nor Moor's plugin to join them\n"
             "  try: srun --mpi=pmix or --mpi=pmi2; `srun --mpi=list` shows what this cluster has",
             step->tasks);
    }
}

} // namespace

std::unique_ptr<Membership> start_own_job(const Wishes& wishes, Lineage::Reach reach)
{
    StartedHub hub = start_hub(Origin::library, std::nullopt);
    AgentBrief brief = {hub.invitation,   hub.invitation.agent_socket(), own_host_name(), {0}, 1, 1, wishes,
                        own_environment()};
    brief.lineage.reach = reach;
    Launcher launcher = {.universe = default_universe(brief.environment, 1),
                         .hub_lifeline = std::move(hub.lifeline),
                         .is_expendable = reach != Lineage::Reach::own_job};
    return join_own_agent(brief, 0, launcher);
}

std::unique_ptr<Membership> join_job()
{
    Environment environment = without_other_tasks(own_environment());
    withdraw_pmi_offer(environment);
    std::optional<Ticket> ticket = Ticket::in(environment);
    const Wishes wishes = ticket ? ticket->wishes : Wishes{};

    // A ticket, or PMIx, may have been meant for another launcher's daemon, which srun started.
    const LauncherMarks marks = LauncherMarks::in(environment);
    const bool has_own_pmi = !marks.pmi.empty() && (!ticket || marks.pmi != ticket->marks.pmi);
    const bool has_own_pmix =
        !marks.pmix.empty() && Pmix::is_offered() && (!ticket || marks.pmix != ticket->marks.pmix);
    const auto pmi_socket = has_own_pmi ? Pmi::offered_socket(environment) : std::nullopt;
    if (has_own_pmi && !pmi_socket && variable(environment, pmi_holder) == marks_as_text(environment)) {
        return join_alone(wishes, environment);
    }
    if (pmi_socket || has_own_pmix) {
        ticket.reset();
    } else if (has_own_pmi || !ticket) {
        refuse_copies(environment);
        return join_alone(wishes, environment);
    }
    if (ticket && ticket->size == 1 && !ticket->slurm_step.empty()) {
        return join_alone(wishes, environment); // the task may be a shell, which a failure must not end
    }

    // A program that a rank runs inherits the rank's environment, but is a job of its own.
    const std::string place = ticket       ? fmt::format("{}/{}", ticket->rank, ticket->socket)
                              : pmi_socket ? "pmi/" + *pmi_socket
                                           : Pmix::offered_rank() + "/pmix/" + Pmix::offered_namespace();
    Launcher launcher = {.claim = claim_name(fmt::format("moor/rank/{}/{}", geteuid(), place))};
    if (!launcher.claim) {
        return join_alone(wishes, environment);
    }
    launcher.offers_pmix = ticket ? ticket->has_pmix && Pmix::is_offered() : !pmi_socket;
    launcher.slurm_step = ticket ? ticket->slurm_step : "";
    try {
        return ticket ? join_by_ticket(*ticket, environment, launcher)
                      : join_by_manager(wishes, environment, launcher);
    } catch (const Error& error) { // the other ranks would wait for this one
        report(error.what());
        launcher.abort(1, true);
        exit_rank(1);
    }
}

} // namespace moor::boot

// Finds out how this process was launched, and so how it meets its agent.
#include "client/job_client.hpp"

#include "client/agent_client.hpp"
#include "client/pmi.hpp"
#include "client/singleton.hpp"
#include "os/socket.hpp"
#include "rpc/daemons.hpp"
#include "rpc/task_variables.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"
#include "util/log.hpp"
#include "util/safe_setenv.hpp"
#include "util/text.hpp"

namespace moor::client {
namespace {

// Set by a rank that speaks PMI-1, for the programs that it runs with the launcher's socket closed.
constexpr const char* pmi_holder = "MOOR_RANK_PMI";

std::string marks_as_text(const os::Environment& environment)
{
    const rpc::LauncherFingerprint marks = rpc::LauncherFingerprint::from(environment);
    return marks.pmi + marks.pmix;
}

// A job of one that needs no network needs no agent either.
class Singleton final : public JobClient {
public:
    const Identity& identity() const override { return identity_; }
    NodeId node_of(Rank) const override { return {}; }
    std::string node_name(NodeId) const override { return os::own_host_name(); }
    std::vector<std::uint64_t> host_ids() const override { return {os::host_id_of(os::own_host_name())}; }
    const std::vector<Rank>& local_ranks() const override { return neighbours_; }
    os::Descriptor take_shared_memory() override { return {}; }
    bool uses_network() const override { return false; }
    std::vector<plan::Rail> await_rails() override { return {}; }
    plan::FabricAddress next_address() override { return {}; }
    void publish_address(const plan::FabricAddress&) override {}
    plan::FabricAddress address_of(Rank) const override { return {}; }
    void report_suspect_path(Rank, bool) override {}
    void poll_agent() override {}
    void enter_fence() override {}
    bool await_fence(Duration) override { return true; }
    void rejoin() override {}

    [[noreturn]] void abort(int status, std::string_view message) override
    {
        report(message);
        exit_rank(status);
    }

private:
    Identity identity_ = {JobId{rpc::random_number()},
                          0,
                          1,
                          0,
                          rpc::random_number(),
                          slurm::default_universe(os::own_environment(), 1)};
    std::vector<Rank> neighbours_ = {0};
};

// Starts the node's agent if no other rank has, and joins it.
std::unique_ptr<JobClient> join_own_agent(const rpc::AgentConfig& brief, Rank rank, Launcher& launcher)
{
    return AgentClient::join(rpc::connect_or_start_agent(rpc::CallerLocation::library, brief), rank,
                             launcher);
}

std::unique_ptr<JobClient> join_alone(const rpc::NetworkOptions& wishes, const os::Environment& environment)
{
    const plan::Policy policy = wishes.policy(environment);
    if (policy.shared_memory && policy.explain == plan::Explain::off && policy.errors.empty()) {
        for (const std::string& warning : policy.warnings) {
            report(warning);
        }
        return std::make_unique<Singleton>();
    }
    return start_singleton_job(wishes);
}

// With no plugin, rank 0 starts the hub, and the launcher carries the invitation to the other ranks.
std::unique_ptr<JobClient> join_by_manager(const rpc::NetworkOptions& wishes,
                                           const os::Environment& environment, Launcher& launcher)
{
    if (launcher.offers_pmix) {
        launcher.manager = std::make_unique<Pmix>();
    } else {
        launcher.manager = std::make_unique<Pmi>(environment);
        set_own_variable(pmi_holder, marks_as_text(environment));
    }
    ProcessManager& manager = *launcher.manager;
    const std::string slurm_name = slurm::Allocation::from(environment).node_name;
    const std::string node_name = slurm_name.empty() ? os::own_host_name() : slurm_name;
    rpc::AgentConfig brief = {{}, {},     node_name,  manager.local_ranks(), manager.size(),
                              1,  wishes, environment};
    const Rank universe = manager.universe();
    launcher.universe = universe > brief.size ? universe : slurm::default_universe(environment, brief.size);
    launcher.application = manager.application();
    const bool spans_nodes = std::ssize(brief.ranks) < brief.size;
    brief.nodes = (brief.size + brief.ranks.size() - 1) / brief.ranks.size(); // near enough for a deadline

    if (manager.rank() == 0) {
        const PortRange ports = wishes.policy(environment).ports.value_or(PortRange{});
        rpc::HubProcess hub =
            rpc::start_hub(rpc::CallerLocation::library, spans_nodes ? std::optional(ports) : std::nullopt);
        launcher.hub_lifeline = std::move(hub.starter_socket);
        brief.hub_contact = hub.contact;
        if (spans_nodes) {
            brief.hub_contact.addresses = os::own_addresses();
        }
    }
    brief.hub_contact = decode<rpc::HubContact>(manager.broadcast(encode(brief.hub_contact)));
    brief.socket = brief.hub_contact.agent_socket(brief.ranks.front());
    if (spans_nodes) {
        os::drop_own_addresses(brief.hub_contact.addresses);
    }
    return join_own_agent(brief, manager.rank(), launcher);
}

std::unique_ptr<JobClient> join_by_ticket(const rpc::RankEnv& ticket, const os::Environment& environment,
                                          Launcher& launcher)
{
    launcher.application = ticket.application;
    launcher.universe =
        ticket.universe > 0 ? ticket.universe : slurm::default_universe(environment, ticket.size);
    if (os::Descriptor agent =
            ticket.agent_error.empty() ? os::connect_abstract(ticket.socket) : os::Descriptor()) {
        if (auto member = AgentClient::join(std::move(agent), ticket.rank, launcher)) {
            return member;
        }
    } else if (!launcher.offers_pmix) {
        fail("rank {} finds no agent on {}: {}", ticket.rank, os::own_host_name(),
             !ticket.agent_error.empty()
                 ? ticket.agent_error
                 : "nobody listens at its socket\n  likely cause: the agent was killed, the job has ended, "
                   "or the program runs in a network namespace of its own");
    }
    return join_by_manager(ticket.network_options, environment, launcher);
}

// This process has loaded Moor. A program that it runs is a job of its own, and may use any library.
void withdraw_pmi_offer(os::Environment& environment)
{
    for (const char* name : rpc::redirected_pmi_variables(environment)) {
        os::unset_variable(environment, name);
        unset_own_variable(name);
    }
}

// Several copies of a program that cannot find one another would each compute alone, and exit with 0.
void refuse_copies(const os::Environment& environment)
{
    if (os::get_variable(environment, "MOOR_RANK_COUNT") &&
        !os::get_variable(environment, rpc::RankEnv::variable) &&
        os::get_variable(environment, "MOOR_RANK_COUNT") != "1") {
        fail("this is one of several tasks, and a wrapper has removed {}, by which it finds the others\n"
             "  try: have the wrapper keep that variable",
             rpc::RankEnv::variable);
    }
    if (os::get_variable(environment, "PMI_PORT") && os::get_variable(environment, "PMI_ID")) {
        fail("the launcher offers PMI at a port, and Moor speaks it only on an inherited socket\n"
             "  try: leave out -pmi-port, or use Moor's own mpiexec");
    }
    if (const auto tasks = parse_integer(os::get_variable(environment, "PMI_SIZE").value_or("")).value_or(0);
        tasks > 1) {
        fail("this is one of {} tasks, and has no socket to their launcher in PMI_FD\n"
             "  likely cause: a wrapper has closed it, as Python's subprocess does without close_fds=False\n"
             "  try: Moor's own mpiexec, or srun --mpi=pmix",
             tasks);
    }
    if (const auto step = slurm::Allocation::from(environment).step; step && step->tasks > 1) {
        fail("this is one of {} tasks, and their launcher offers neither PMI nor Moor's plugin to join them\n"
             "  try: srun --mpi=pmix or --mpi=pmi2; `srun --mpi=list` shows what this cluster has",
             step->tasks);
    }
}

} // namespace

std::unique_ptr<JobClient> start_singleton_job(const rpc::NetworkOptions& wishes,
                                               rpc::SpawnInfo::NetworkScope reach)
{
    rpc::HubProcess hub = rpc::start_hub(rpc::CallerLocation::library, std::nullopt);
    rpc::AgentConfig brief = {hub.contact, hub.contact.agent_socket(), os::own_host_name(), {0}, 1, 1,
                              wishes,      os::own_environment()};
    brief.spawn_info.network_scope = reach;
    Launcher launcher = {.universe = slurm::default_universe(brief.environment, 1),
                         .hub_lifeline = std::move(hub.starter_socket),
                         .is_expendable = reach != rpc::SpawnInfo::NetworkScope::own_job};
    return join_own_agent(brief, 0, launcher);
}

std::unique_ptr<JobClient> join_job()
{
    os::Environment environment = rpc::without_inherited_task_variables(os::own_environment());
    withdraw_pmi_offer(environment);
    std::optional<rpc::RankEnv> ticket = rpc::RankEnv::from(environment);
    const rpc::NetworkOptions wishes = ticket ? ticket->network_options : rpc::NetworkOptions{};

    // A ticket, or PMIx, may have been meant for another launcher's daemon, which srun started.
    const rpc::LauncherFingerprint marks = rpc::LauncherFingerprint::from(environment);
    const bool has_own_pmi = !marks.pmi.empty() && (!ticket || marks.pmi != ticket->fingerprint.pmi);
    const bool has_own_pmix =
        !marks.pmix.empty() && Pmix::is_offered() && (!ticket || marks.pmix != ticket->fingerprint.pmix);
    const auto pmi_socket = has_own_pmi ? rpc::pmi_socket_id(environment) : std::nullopt;
    if (has_own_pmi && !pmi_socket &&
        os::get_variable(environment, pmi_holder) == marks_as_text(environment)) {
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
    Launcher launcher = {.claim = os::try_lock_name(fmt::format("moor/rank/{}/{}", geteuid(), place))};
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

} // namespace moor::client

// Detects how this process was launched, and joins its job accordingly.
#include "client/job_client.hpp"

#include "client/agent_client.hpp"
#include "client/guest.hpp"
#include "client/pmi.hpp"
#include "client/pmix.hpp"
#include "client/singleton.hpp"
#include "os/host.hpp"
#include "os/unix_socket.hpp"
#include "rpc/daemons.hpp"
#include "rpc/guest_protocol.hpp"
#include "rpc/rank_env.hpp"
#include "rpc/task_variables.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"
#include "util/log.hpp"
#include "util/parse_values.hpp"
#include "util/safe_setenv.hpp"

namespace moor::client {
namespace {

// Set by a rank that uses PMI-1. It tells a program that the rank runs, with the launcher's socket closed,
// that it is a singleton.
constexpr const char* pmi_owner_variable = "MOOR_RANK_PMI";

constexpr const char* unreadable_ticket =
    "cannot read MOOR_RANK_TICKET, which holds the site's policy\n"
    "  likely cause: the launcher is from Moor 0.1.0, or a wrapper has changed it";

std::string fingerprint_text(const os::Environment& environment)
{
    const rpc::LauncherFingerprint fingerprint = rpc::LauncherFingerprint::from(environment);
    return fingerprint.pmi + fingerprint.pmix;
}

// Rank 0 starts the hub, and the launcher broadcasts the hub contact to the other ranks. Returns null if a
// Guest must start again through PMIx.
std::unique_ptr<JobClient> join_by_process_manager(const rpc::NetworkOptions& options,
                                                   const os::Environment& environment, Launcher& launcher,
                                                   const std::string& guest_socket = "")
{
    ProcessManager& manager = *launcher.manager;
    const std::string slurm_name = slurm::Allocation::from(environment).node_name;
    const std::string node_name = slurm_name.empty() ? os::own_host_name() : slurm_name;
    rpc::AgentConfig config = {{}, {},      node_name,  manager.local_ranks(), manager.size(),
                               1,  options, environment};
    const Rank universe = manager.universe();
    launcher.universe = universe > config.size ? universe : slurm::default_universe(environment, config.size);
    launcher.application = manager.application();
    const bool spans_nodes = std::ssize(config.ranks) < config.size;

    // An estimate, which only scales the timeout for dialling the hub.
    config.nodes = (config.size + config.ranks.size() - 1) / config.ranks.size();

    if (manager.rank() == 0) {
        rpc::HubProcess hub =
            rpc::start_hub(rpc::CallerLocation::library,
                           spans_nodes ? std::optional(options.hub_listener(environment)) : std::nullopt,
                           {.guest_socket = guest_socket});
        launcher.starter_socket = std::move(hub.starter_socket);
        config.hub_contact = hub.contact;
    }
    const Encoded contact = manager.broadcast(encode(config.hub_contact));
    if (contact.empty()) {
        return nullptr;
    }
    config.hub_contact = decode<rpc::HubContact>(contact);
    config.socket = config.hub_contact.agent_socket(config.ranks.front());
    if (spans_nodes) {
        os::drop_own_addresses(config.hub_contact.addresses);
    }
    auto client = AgentClient::join(rpc::connect_or_start_agent(rpc::CallerLocation::library, config),
                                    manager.rank(), launcher);
    manager.on_joined();
    return client;
}

std::unique_ptr<JobClient> join_by_pmi_or_pmix(const rpc::NetworkOptions& options,
                                               const os::Environment& environment, Launcher& launcher)
{
    if (launcher.offers_pmix) {
        launcher.manager = std::make_unique<Pmix>();
    } else {
        launcher.manager = std::make_unique<Pmi>(environment);
        set_own_variable(pmi_owner_variable, fingerprint_text(environment));
    }
    return join_by_process_manager(options, environment, launcher);
}

std::unique_ptr<JobClient> join_as_guest(os::Descriptor agent, const rpc::RankEnv& rank_env,
                                         const os::Environment& environment, Launcher& launcher)
{
    launcher.manager = std::make_unique<Guest>(std::move(agent), rank_env);
    launcher.offers_pmix = false;
    auto client = join_by_process_manager(rank_env.network_options, environment, launcher,
                                          rpc::guest::socket_beside(rank_env.socket));
    if (!client) {
        launcher.manager.reset();
        launcher.offers_pmix = true;
    }
    return client;
}

std::unique_ptr<JobClient> join_by_rank_env(const rpc::RankEnv& rank_env, const os::Environment& environment,
                                            Launcher& launcher)
{
    launcher.application = rank_env.application;
    launcher.universe =
        rank_env.universe > 0 ? rank_env.universe : slurm::default_universe(environment, rank_env.size);
    const bool is_guest = rank_env.protocol != rpc::protocol_version;
    const std::string socket = is_guest ? rpc::guest::socket_beside(rank_env.socket) : rank_env.socket;
    if (os::Descriptor agent =
            rank_env.agent_error.empty() ? os::connect_abstract(socket) : os::Descriptor()) {
        if (auto client = is_guest ? join_as_guest(std::move(agent), rank_env, environment, launcher)
                                   : AgentClient::join(std::move(agent), rank_env.rank, launcher)) {
            return client;
        }
    } else if (!launcher.offers_pmix) {
        fail("rank {} finds no agent on {}: {}", rank_env.rank, os::own_host_name(),
             !rank_env.agent_error.empty()
                 ? rank_env.agent_error
                 : "nobody listens at its socket\n  likely cause: the agent was killed, the job has ended, "
                   "or the program runs in a network namespace of its own");
    }
    return join_by_pmi_or_pmix(rank_env.network_options, environment, launcher);
}

// This process has loaded Moor, so the redirect has served its purpose. A program that it runs is a job of
// its own, and may use any MPI library.
void undo_pmi_redirect(os::Environment& environment)
{
    for (const char* name : rpc::redirected_pmi_variables(environment)) {
        os::unset_variable(environment, name);
        unset_own_variable(name);
    }
}

// Fails if this is one of several tasks that have no way to find one another. Each would otherwise run as a
// singleton, and exit with 0.
void refuse_unconnected_tasks(const os::Environment& environment)
{
    if (os::get_variable(environment, "MOOR_RANK_COUNT").value_or("1") != "1") {
        if (!os::get_variable(environment, rpc::RankEnv::variable)) {
            fail("this is one of several tasks, and a wrapper has removed {}, by which it finds the others\n"
                 "  try: have the wrapper keep that variable",
                 rpc::RankEnv::variable);
        }
        if (!rpc::RankEnv::from(environment)) {
            fail("{}\n  try: srun --mpi=pmix", unreadable_ticket);
        }
    }
    if (os::get_variable(environment, "PMI_PORT") && os::get_variable(environment, "PMI_ID")) {
        fail("the launcher offers PMI at a port, and Moor speaks it only on an inherited socket\n"
             "  try: leave out -pmi-port, or use Moor's own mpiexec");
    }
    if (const auto tasks = parse_integer(os::get_variable(environment, "PMI_SIZE").value_or("")).value_or(0);
        tasks > 1 && os::get_variable(environment, "SLURM_MPI_TYPE") != "cray_shasta") { // that has no socket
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

std::unique_ptr<JobClient> join_job()
{
    os::Environment environment = rpc::without_inherited_task_variables(os::own_environment());
    undo_pmi_redirect(environment);
    std::optional<rpc::RankEnv> rank_env = rpc::RankEnv::from(environment);
    const rpc::NetworkOptions options = rank_env ? rank_env->network_options : rpc::NetworkOptions{};

    // The rank environment or PMIx's variables may have been meant for another launcher's daemon, which srun
    // started.
    const rpc::LauncherFingerprint fingerprint = rpc::LauncherFingerprint::from(environment);
    const bool has_own_pmi =
        !fingerprint.pmi.empty() && (!rank_env || fingerprint.pmi != rank_env->fingerprint.pmi);
    const bool has_own_pmix = !fingerprint.pmix.empty() && Pmix::is_offered() &&
                              (!rank_env || fingerprint.pmix != rank_env->fingerprint.pmix);
    const auto pmi_socket = has_own_pmi ? rpc::pmi_socket_id(environment) : std::nullopt;
    if (has_own_pmi && !pmi_socket &&
        os::get_variable(environment, pmi_owner_variable) == fingerprint_text(environment)) {
        return join_as_singleton(options, environment);
    }
    if (pmi_socket || has_own_pmix) {
        if (!rank_env && os::get_variable(environment, rpc::RankEnv::variable) &&
            os::get_variable(environment, "MOOR_RANK") == "0") {
            report(fmt::format("{}\n  the job runs without that policy", unreadable_ticket));
        }
        rank_env.reset();
    } else if (has_own_pmi || !rank_env) {
        refuse_unconnected_tasks(environment);
        return join_as_singleton(options, environment);
    }

    // The only task of a Slurm step may be a shell, which a failure of this program must not end.
    if (rank_env && rank_env->size == 1 && !rank_env->slurm_step.empty()) {
        return join_as_singleton(options, environment);
    }

    // A program that a rank runs inherits the rank's environment, but is a job of its own.
    const std::string rank_key = rank_env     ? fmt::format("{}/{}", rank_env->rank, rank_env->socket)
                                 : pmi_socket ? "pmi/" + *pmi_socket
                                              : Pmix::offered_rank() + "/pmix/" + Pmix::offered_namespace();
    const std::string lock_name = fmt::format("moor/rank/{}/{}", geteuid(), rank_key);
    Launcher launcher = {.rank_lock = os::try_lock_name(lock_name)};
    if (launcher.rank_lock) {
        os::start_listening(launcher.rank_lock); // so that others can see whose it is
    } else if (os::is_name_held_by_own_user(lock_name)) {
        return join_as_singleton(options, environment);
    }
    launcher.offers_pmix = rank_env ? rank_env->has_pmix && Pmix::is_offered() : !pmi_socket;
    launcher.slurm_step = rank_env ? rank_env->slurm_step : "";
    launcher.scancel = rank_env ? rank_env->scancel : "";
    try {
        return rank_env ? join_by_rank_env(*rank_env, environment, launcher)
                        : join_by_pmi_or_pmix(options, environment, launcher);
    } catch (const Error& error) { // the other ranks would wait for this one
        report(error.what());
        launcher.abort(1, true);
        exit_rank(1);
    }
}

} // namespace moor::client

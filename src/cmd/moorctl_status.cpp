#include "cmd/moorctl_status.hpp"

#include "cmd/child_output.hpp"
#include "cmd/moorctl_options.hpp"
#include "cmd/status_format.hpp"
#include "os/process.hpp"
#include "os/unix_socket.hpp"
#include "rpc/blocking_connection.hpp"
#include "rpc/status_server.hpp"
#include "slurm/scontrol.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/log.hpp"
#include "util/parse_values.hpp"

#include <pwd.h>

#include <filesystem>
#include <set>

namespace moor::cmd {
namespace {

constexpr const char* status_help = R"(Usage: moorctl status [OPTION]... [JOBID[.STEP]]
Shows what each rank of a running job is doing or waiting for, and the traffic of its interfaces.
It reaches a Slurm job through srun. With no JOBID, it shows your jobs on this node.
root may name any user's job, and with no JOBID sees all jobs on this node.

  --pid=PID   show the job of that mpiexec, on this node
  --here      look for the job only on this node, without srun
  --json      print one line of JSON for each step, with every rank
  -h, --help  show this and exit

The exit status is 0 if a job was shown, 1 if none was found, and 2 for any other trouble.
)";

constexpr auto status_timeout = std::chrono::seconds(10);

// For srun to start, and for several steps to answer.
constexpr auto relay_timeout = std::chrono::minutes(2);

// Set for the copies of moorctl that this one starts. Most of them find no job, and must not report that.
constexpr const char* relay_variable = "MOORCTL_RELAYED";

struct StatusOptions {
    std::string job; // as typed
    pid_t process = 0;
    std::string label;
    bool here = false;
    bool json = false;
    bool help = false;
};

bool is_number(std::string_view text)
{
    return !text.empty() && text.size() <= 10 &&
           text.find_first_not_of("0123456789") == std::string_view::npos;
}

StatusOptions read_status_options(int argc, char** argv)
{
    constexpr option known[] = {{"pid", required_argument, nullptr, 'p'},
                                {"here", no_argument, nullptr, 'l'},
                                {"json", no_argument, nullptr, 'j'},
                                {"help", no_argument, nullptr, 'h'},
                                {}};
    StatusOptions options;
    const std::vector<std::string> jobs = read_options_and_operands(argc, argv, known, [&](int code) {
        if (code == 'p') {
            const std::int64_t process = parse_integer(optarg).value_or(0);
            if (process <= 0 || process > INT32_MAX) {
                fail("--pid={} is not a process's id", optarg);
            }
            options.process = static_cast<pid_t>(process);
            options.label = rpc::StatusServer::hub_label(options.process);
        }
        options.here = options.here || code == 'l';
        options.json = options.json || code == 'j';
        options.help = options.help || code == 'h';
    });
    if (jobs.size() > (options.label.empty() ? 1 : 0)) {
        fail("moorctl status takes one job\n  try: moorctl status --help");
    }
    if (!jobs.empty()) {
        options.job = trim(jobs.front());
        const std::size_t dot = options.job.find('.');
        const std::string step = dot == std::string::npos ? "" : options.job.substr(dot + 1);
        if (!is_number(options.job.substr(0, dot)) || (dot != std::string::npos && !is_number(step))) {
            fail("{} is not a job's id, such as 1234 or 1234.0\n  try: `squeue --me --format=%A`",
                 options.job);
        }
        options.label = rpc::StatusServer::step_label(options.job.substr(0, dot), step);
    }
    return options;
}

// Returns nothing if the job has just ended.
std::optional<rpc::JobStatus> query_status(const rpc::StatusServer::Address& server)
{
    os::Descriptor socket = os::connect_abstract(server.socket);
    if (!socket) {
        return std::nullopt;
    }
    rpc::BlockingConnection job(std::move(socket));
    job.send(rpc::Kind::job_status);
    for (const Instant deadline = Clock::now() + status_timeout; !job.is_closed();) {
        if (const auto answer = job.receive(deadline - Clock::now())) {
            return answer->as<rpc::JobStatus>();
        }
        if (Clock::now() >= deadline) {
            fail("{} has not answered in {} s\n  likely cause: it is suspended, or has not begun to "
                 "communicate",
                 server.label, status_timeout.count());
        }
    }
    return std::nullopt;
}

// A copy of this command that looks only on its own node.
ChildCommand relay_of(const StatusOptions& options)
{
    ChildCommand relay = {{std::filesystem::read_symlink("/proc/self/exe"), "status", "--here"},
                          os::own_environment(),
                          relay_timeout};
    if (!options.label.empty()) {
        relay.words.push_back(options.process != 0 ? fmt::format("--pid={}", options.process) : options.job);
    }
    if (options.json) {
        relay.words.emplace_back("--json");
    }
    std::erase_if(relay.environment, [](const std::string& entry) { // they would describe another step
        return entry.starts_with("SLURM_") && !entry.starts_with("SLURM_CONF");
    });
    os::set_variable(relay.environment, relay_variable, "1");
    return relay;
}

// root asks as the job's user: Slurm starts a step for nobody else, and no process of root's should parse
// what a user's socket sends. That user can read the command's environment, and must not get root's terminal.
void run_as(ChildCommand& command, uid_t user, std::optional<gid_t> group = std::nullopt)
{
    constexpr gid_t no_group = 65534;
    const passwd* account = getpwuid(user);
    command.words.insert(
        command.words.begin(),
        {"--chdir=/", "setsid", "setpriv", fmt::format("--reuid={}", user),
         fmt::format("--regid={}", group.value_or(account != nullptr ? account->pw_gid : no_group)),
         account != nullptr ? "--init-groups" : "--clear-groups"});
    std::erase_if(command.environment, [](const std::string& entry) {
        return !os::name_matches(entry, {"PATH", "LD_LIBRARY_PATH", "SLURM_CONF*", relay_variable});
    });
}

struct Relayed {
    int wait_status = 0;
    bool has_shown = false;
};

Relayed show_output_of(const ChildCommand& relay)
{
    Relayed relayed;
    relayed.wait_status = run_child(relay, [&](std::string_view piece) {
        fmt::print("{}", printable_lines(piece));
        relayed.has_shown = true;
    });
    return relayed;
}

// One user's stopped job does not hide the others'.
bool show_jobs_of_users(const StatusOptions& options, const std::set<uid_t>& users)
{
    bool has_shown = false;
    bool has_failed = false;
    for (const uid_t user : users) {
        ChildCommand relay = relay_of(options);
        run_as(relay, user);
        try {
            const Relayed relayed = show_output_of(relay);
            has_shown = has_shown || relayed.has_shown;
            has_failed = has_failed || relayed.wait_status != 0;
        } catch (const Error& error) {
            report(error.what());
            has_failed = true;
        }
    }
    if (has_failed) {
        fail("some jobs on this node could not be shown\n  try: moorctl status JOBID, for one job");
    }
    return has_shown;
}

bool show_jobs_here(const StatusOptions& options)
{
    std::set<std::uint64_t> shown; // a job's hub and its first agent may both be on this node
    std::set<uid_t> other_users;
    for (const rpc::StatusServer::Address& server : rpc::StatusServer::list()) {
        if (!options.label.empty() && server.label != options.label &&
            !server.label.starts_with(options.label + ".")) {
            continue;
        }
        if (server.user != geteuid()) {
            other_users.insert(server.user);
        } else if (const auto status = query_status(server); status && shown.insert(status->serial).second) {
            fmt::print("{}\n", (options.json ? status_json : status_text)(server.label, *status));
        }
    }
    const bool sees_all = geteuid() == 0 && std::getenv(relay_variable) == nullptr;
    return (sees_all && show_jobs_of_users(options, other_users)) || !shown.empty();
}

// Each step's status server is on that step's first node, so this runs moorctl once on every node of the job.
bool show_jobs_by_srun(const StatusOptions& options)
{
    const std::string job = options.job.substr(0, options.job.find('.'));
    // Without --nodes, srun takes one node, and not always the same one.
    const std::int64_t nodes = slurm::job_node_count(*parse_integer(job)).value_or(1);
    ChildCommand relay = relay_of(options);
    relay.words.insert(relay.words.begin(),
                       {"srun", "--jobid=" + job, "--overlap", "--quiet", "--immediate=20", "--mpi=none",
                        fmt::format("--nodes={}", nodes), "--ntasks-per-node=1", "--gres=none", "--chdir=/"});
    if (geteuid() == 0) {
        if (const auto owner = slurm::owner_of_job(*parse_integer(job)); owner && owner->user != 0) {
            run_as(relay, owner->user, owner->group);
        }
    }
    const Relayed relayed = show_output_of(relay);
    if (relayed.wait_status != 0) {
        fail("cannot look into job {}: srun {}\n  try: `squeue --jobs={}`; the job must be running{}", job,
             os::describe_wait_status(relayed.wait_status), job, geteuid() == 0 ? "" : ", and yours");
    }
    return relayed.has_shown;
}

} // namespace

int run_status(int argc, char** argv)
{
    const StatusOptions options = read_status_options(argc, argv);
    if (options.help) {
        fmt::print("{}", status_help);
        return 0;
    }
    const bool by_srun = !options.job.empty() && !options.here;
    if ((by_srun ? show_jobs_by_srun(options) : show_jobs_here(options)) ||
        std::getenv(relay_variable) != nullptr) {
        return 0;
    }
    report(
        options.label.empty()
            ? fmt::format("{} has its launcher or its first rank on this node\n  try: moorctl status JOBID",
                          geteuid() == 0 ? "no job" : "none of your jobs")
            : fmt::format("{} has no program that is between Moor's MPI_Init and its end{}", options.label,
                          by_srun ? "" : ", on this node"));
    return 1;
}

} // namespace moor::cmd

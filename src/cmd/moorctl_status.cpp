#include "cmd/moorctl_status.hpp"

#include "cmd/moorctl_options.hpp"
#include "cmd/status_format.hpp"
#include "os/unix_socket.hpp"
#include "rpc/blocking_connection.hpp"
#include "rpc/status_server.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/log.hpp"
#include "util/parse_values.hpp"

#include <sys/wait.h>

#include <filesystem>
#include <set>

namespace moor::cmd {
namespace {

constexpr const char* status_help = R"(Usage: moorctl status [OPTION]... [JOBID[.STEP]]
Shows what each rank of a running job is doing or waiting for, and the traffic of its interfaces.
It reaches a Slurm job through srun. With no JOBID, it shows your jobs on this node.

  --pid=PID   show the job of that mpiexec, on this node
  --here      look for the job only on this node, without srun
  --json      print one line of JSON for each step, with every rank
  -h, --help  show this and exit

The exit status is 0 if a job was shown, 1 if none was found, and 2 for any other trouble.
)";

constexpr auto status_timeout = std::chrono::seconds(10);

// Set for the copies of moorctl that srun starts. Most of them find no job, and must not report that.
constexpr const char* relay_variable = "MOORCTL_RELAYED";

struct StatusOptions {
    std::string job; // as typed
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
    std::vector<char*> flags;
    std::vector<std::string> jobs;
    for (char* word : std::span(argv, argc)) {
        if (flags.empty() || word[0] == '-' || flags.back() == std::string_view("--pid")) {
            flags.push_back(word);
        } else {
            jobs.emplace_back(trim(word));
        }
    }
    StatusOptions options;
    read_options(static_cast<int>(flags.size()), flags.data(), known, [&](int code) {
        if (code == 'p') {
            const std::int64_t process = parse_integer(optarg).value_or(0);
            if (process <= 0 || process > INT32_MAX) {
                fail("--pid={} is not a process's id", optarg);
            }
            options.label = rpc::StatusServer::hub_label(static_cast<pid_t>(process));
        }
        options.here = options.here || code == 'l';
        options.json = options.json || code == 'j';
        options.help = options.help || code == 'h';
    });
    if (jobs.size() > (options.label.empty() ? 1 : 0)) {
        fail("moorctl status takes one job\n  try: moorctl status --help");
    }
    if (!jobs.empty()) {
        options.job = jobs.front();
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

bool show_jobs_here(const StatusOptions& options)
{
    std::set<std::uint64_t> shown; // a job's hub and its first agent may both be on this node
    for (const rpc::StatusServer::Address& server : rpc::StatusServer::list()) {
        if (options.label.empty() || server.label == options.label ||
            server.label.starts_with(options.label + ".")) {
            const std::optional<rpc::JobStatus> status = query_status(server);
            if (status && shown.insert(status->serial).second) {
                fmt::print("{}\n", (options.json ? status_json : status_text)(server.label, *status));
            }
        }
    }
    return !shown.empty();
}

// Each step's status server is on that step's first node, so this runs moorctl once on every node of the job.
bool show_jobs_by_srun(const StatusOptions& options)
{
    const std::string job = options.job.substr(0, options.job.find('.'));
    std::vector<std::string> command = {"/usr/bin/env",
                                        "srun",
                                        "--jobid=" + job,
                                        "--overlap",
                                        "--quiet",
                                        "--immediate=20",
                                        "--mpi=none",
                                        "--ntasks-per-node=1",
                                        "--gres=none",
                                        "--chdir=/",
                                        std::filesystem::read_symlink("/proc/self/exe"),
                                        "status",
                                        "--here",
                                        options.job};
    if (options.json) {
        command.emplace_back("--json");
    }
    os::Environment environment = os::own_environment();
    std::erase_if(environment, [](const std::string& entry) { // they would describe another step
        return entry.starts_with("SLURM_") && !entry.starts_with("SLURM_CONF");
    });
    os::set_variable(environment, relay_variable, "1");

    auto [ours, theirs] = os::socket_pair();
    const pid_t srun = os::start_child({command, environment, {-1, theirs.get(), STDERR_FILENO}});
    theirs = {};
    bool has_shown = false;
    char block[4 * KiB];
    for (ssize_t size = 0; (size = read(ours.get(), block, sizeof block)) > 0; has_shown = true) {
        std::fwrite(block, 1, size, stdout);
    }
    int wait_status = 0;
    waitpid(srun, &wait_status, 0);
    if (wait_status != 0) {
        fail(
            "cannot look into job {}: srun {}\n  try: `squeue --jobs={}`; the job must be running, and yours",
            job, os::describe_wait_status(wait_status), job);
    }
    return has_shown;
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
            ? "none of your jobs has its launcher or its first rank on this node\n  try: moorctl status JOBID"
            : fmt::format("{} has no program that is between Moor's MPI_Init and its end{}", options.label,
                          by_srun ? "" : ", on this node"));
    return 1;
}

} // namespace moor::cmd

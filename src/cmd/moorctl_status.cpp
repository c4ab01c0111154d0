#include "cmd/moorctl_status.hpp"

#include "cmd/moorctl_options.hpp"
#include "diagnose/hang_report.hpp"
#include "diagnose/json.hpp"
#include "diagnose/link_report.hpp"
#include "os/unix_socket.hpp"
#include "rpc/blocking_connection.hpp"
#include "rpc/status_server.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/log.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"

#include <sys/wait.h>

#include <filesystem>

namespace moor::cmd {
namespace {

using diagnose::Json;

constexpr const char* status_help = R"(Usage: moorctl status [OPTION]... [JOBID[.STEP]]
Shows what each rank of a running job is doing or waiting for, and the traffic of its interfaces.
It reaches a Slurm job through srun. With no JOBID, it shows your jobs on this node.

  --pid=PID   show the job of that mpiexec, on this node
  --here      look for the job only on this node, without srun
  --json      print one line of JSON for each step, with every rank
  -h, --help  show this and exit

The exit status is 0 if a job was shown, 1 if none was found, and 2 for any other trouble.
)";

// Fields may be added without raising it.
constexpr int status_version = 1;

constexpr auto time_for_status = std::chrono::seconds(10);
constexpr std::size_t most_nodes_listed = 16;

// Set for the copies that srun starts, most of which find nothing.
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

StatusOptions read_status_options(int count, char** words)
{
    constexpr option known[] = {{"pid", required_argument, nullptr, 'p'},
                                {"here", no_argument, nullptr, 'l'},
                                {"json", no_argument, nullptr, 'j'},
                                {"help", no_argument, nullptr, 'h'},
                                {}};
    std::vector<char*> flags;
    std::vector<std::string> jobs;
    for (char* word : std::span(words, count)) {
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

std::string describe_bytes(std::uint64_t bytes)
{
    constexpr std::array units = {"kB", "MB", "GB", "TB", "PB"};
    double amount = static_cast<double>(bytes) / 1000;
    std::size_t unit = 0;
    for (; amount >= 1000 && unit + 1 < units.size(); unit++) {
        amount /= 1000;
    }
    return fmt::format("{:.1f} {}", amount, units[unit]);
}

// In a large job, the ports that are in order are summed by name.
std::string describe_ports(const rpc::JobStatus& status)
{
    std::vector<std::vector<std::string>> rows;
    const auto add_row = [&](const std::string& nodes, const rpc::NicReport& port) {
        const bool has_two_names = !port.device.empty() && !port.device.starts_with(port.interface);
        rows.push_back(
            {nodes, has_two_names ? fmt::format("{} ({})", port.interface, port.device) : port.interface,
             "sent " + describe_bytes(port.bytes_sent), "received " + describe_bytes(port.bytes_received),
             diagnose::describe_port_report(port)});
    };
    std::map<std::string, std::pair<std::vector<std::string>, rpc::NicReport>> sums;
    for (const rpc::NodeState& node : status.nodes) {
        for (const rpc::NicReport& port : node.nic_reports) {
            const bool is_in_order =
                port.state == rpc::NicReport::up && port.risen_counters.empty() && port.events.empty();
            if (status.nodes.size() <= most_nodes_listed || !is_in_order) {
                add_row(node.name, port);
                continue;
            }
            auto& [names, sum] = sums[port.interface];
            names.push_back(node.name);
            sum = {port.interface, "", port.state, sum.bytes_sent + port.bytes_sent,
                   sum.bytes_received + port.bytes_received};
        }
    }
    for (const auto& [interface, sum] : sums) {
        add_row(fold_names(sum.first), sum.second);
    }
    return rows.empty()
               ? ""
               : "\ninterfaces, since the job began, for all that runs on their nodes:" + tabulate(rows);
}

std::string status_text(const std::string& label, const rpc::JobStatus& status)
{
    std::string text =
        fmt::format("{}, on {}:", label,
                    status.provider.empty() ? "shared memory"
                                            : fmt::format("{} over {}", status.provider, status.network));
    text += diagnose::describe_waits(status.nodes);
    for (const std::string& clue : diagnose::find_hints(status.nodes)) {
        text += "\n  " + clue;
    }
    text += describe_ports(status);
    return status.health_events.empty() ? text : text + "\nevents:\n  " + join(status.health_events, "\n  ");
}

Json json_of_pending(const rpc::PendingMessage& pending)
{
    return {{"direction", pending.is_send ? "send" : "receive"},
            {"peer", pending.peer == rpc::PendingMessage::any_source ? Json() : Json(pending.peer)},
            {"other_job", pending.is_in_other_job},
            {"tag", pending.tag ? Json(*pending.tag) : Json()},
            {"collective", pending.is_collective},
            {"communicator", pending.communicator}};
}

Json json_of_rank(const rpc::RankState& state, const std::string& node)
{
    Json pending = Json::array();
    for (const rpc::PendingMessage& one : state.pending) {
        pending.push_back(json_of_pending(one));
    }
    return {{"rank", state.rank},
            {"node", node},
            {"activity", name_of(state.activity)},
            {"call", state.call},
            {"still_seconds", seconds(state.blocked_for)},
            {"pending", pending},
            {"pending_count", state.pending_count},
            {"unclaimed", state.unexpected ? json_of_pending(*state.unexpected) : Json()}};
}

Json json_of_port(const rpc::NicReport& port, const std::string& node)
{
    Json risen = Json::object();
    for (const plan::ErrorCounter& counter : port.risen_counters) {
        risen[counter.name] = counter.value;
    }
    std::vector<std::string> events;
    events.reserve(port.events.size());
    for (const plan::FaultCode event : port.events) {
        events.push_back(plan::describe_fault(event).seen);
    }
    return {{"node", node},
            {"interface", port.interface},
            {"device", port.device},
            {"state", port.state},
            {"bytes_sent", port.bytes_sent},
            {"bytes_received", port.bytes_received},
            {"counters_risen", risen},
            {"events", events}};
}

std::string status_json(const std::string& label, const rpc::JobStatus& status)
{
    Json ranks = Json::array();
    Json ports = Json::array();
    for (const rpc::NodeState& node : status.nodes) {
        for (const rpc::RankState& state : node.ranks) {
            ranks[state.rank] = json_of_rank(state, node.name);
        }
        for (const rpc::NicReport& port : node.nic_reports) {
            ports.push_back(json_of_port(port, node.name));
        }
    }
    const Json whole = {{"version", status_version},
                        {"name", label},
                        {"provider", status.provider},
                        {"network", status.network},
                        {"ranks", ranks},
                        {"cycle", diagnose::find_cycle(status.nodes)},
                        {"odd_ranks", diagnose::find_outlier_ranks(status.nodes)},
                        {"interfaces", ports},
                        {"events", status.health_events}};
    return diagnose::one_line(whole);
}

// Nothing if the job has just ended.
std::optional<rpc::JobStatus> ask_for_status(const rpc::StatusServer::Address& desk)
{
    os::Descriptor socket = os::connect_abstract(desk.socket);
    if (!socket) {
        return std::nullopt;
    }
    rpc::BlockingConnection job(std::move(socket));
    job.send(rpc::Kind::job_status);
    for (const Instant deadline = Clock::now() + time_for_status; !job.is_closed();) {
        if (const auto answer = job.receive(deadline - Clock::now())) {
            return answer->as<rpc::JobStatus>();
        }
        if (Clock::now() >= deadline) {
            fail("{} has not answered in {} s\n  likely cause: it is suspended, or has not begun to "
                 "communicate",
                 desk.label, time_for_status.count());
        }
    }
    return std::nullopt;
}

bool show_jobs_here(const StatusOptions& options)
{
    std::set<std::uint64_t> shown; // its hub and its first agent may both be here
    for (const rpc::StatusServer::Address& desk : rpc::StatusServer::list()) {
        if (options.label.empty() || desk.label == options.label ||
            desk.label.starts_with(options.label + ".")) {
            const std::optional<rpc::JobStatus> status = ask_for_status(desk);
            if (status && shown.insert(status->serial).second) {
                fmt::print("{}\n", (options.json ? status_json : status_text)(desk.label, *status));
            }
        }
    }
    return !shown.empty();
}

// Each step has its desk on its first node, so this program runs once on every node of the job.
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
    int ending = 0;
    waitpid(srun, &ending, 0);
    if (ending != 0) {
        fail(
            "cannot look into job {}: srun {}\n  try: `squeue --jobs={}`; the job must be running, and yours",
            job, os::describe_wait_status(ending), job);
    }
    return has_shown;
}

} // namespace

int run_status(int count, char** words)
{
    const StatusOptions options = read_status_options(count, words);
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

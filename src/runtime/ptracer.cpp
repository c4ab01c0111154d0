#include "runtime/ptracer.hpp"

#include "os/process.hpp"
#include "os/unix_socket.hpp"
#include "rpc/rank_env.hpp"
#include "util/parse_values.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace moor::runtime {
namespace {

constexpr pid_t init_process = 1;

// Empty if the file cannot be read, as for another user's process.
std::vector<std::string> read_process_file(const std::string& process, const char* name, char separator)
{
    std::vector<std::string> records;
    std::ifstream file(fmt::format("/proc/{}/{}", process, name));
    for (std::string record; std::getline(file, record, separator);) {
        records.push_back(record);
    }
    return records;
}

// After `unshare --pid`, /proc may still be the outer namespace's, whose ids mean other processes to prctl.
// NSpid then has the id in each namespace.
bool does_proc_use_own_ids()
{
    const std::vector<std::string> status = read_process_file("self", "status", '\n');
    return std::ranges::find(status, fmt::format("NSpid:\t{}", getpid())) != status.end();
}

// The variables by which a launcher tells a task who it is. Wrappers inherit them, and the launcher has other
// values or none. They are read as they were at exec, like those of the ancestors.
os::Environment task_identity()
{
    os::Environment identity = read_process_file("self", "environ", '\0');
    std::erase_if(identity, [](const std::string& entry) {
        return !os::name_matches(
            entry, {rpc::RankEnv::variable, "PMIX_NAMESPACE", "PMIX_RANK", "PMI_FD", "PMI_RANK"});
    });
    return identity;
}

bool belongs_to_task(pid_t process, const os::Environment& identity)
{
    const os::Environment environment = read_process_file(std::to_string(process), "environ", '\0');
    return std::ranges::all_of(identity, [&](const std::string& entry) {
        return std::ranges::find(environment, entry) != environment.end();
    });
}

// slurmstepd runs as root, so its map cannot be read.
bool may_serve_pmix(pid_t process)
{
    const std::vector<std::string> map = read_process_file(std::to_string(process), "maps", '\n');
    const auto is_pmix = [](const std::string& line) { return line.find("pmix") != std::string::npos; };
    return map.empty() || std::ranges::any_of(map, is_pmix);
}

// The kernel does not tell a parent from a subreaper that has adopted an orphan, so this needs evidence.
// A PMI-1 launcher has made the task's socket. The others keep their tasks in their own session, which
// for slurmstepd and the agent holds no subreaper but themselves.
bool has_started_task(pid_t parent, pid_t task, const os::Environment& identity)
{
    const auto pmi_socket = parse_integer(os::get_variable(identity, "PMI_FD").value_or(""));
    if (pmi_socket && os::peer_pid(static_cast<int>(*pmi_socket)) == parent) {
        return true;
    }
    const pid_t session = getsid(task);
    return session >= 0 && getsid(parent) == session &&
           (os::get_variable(identity, rpc::RankEnv::variable) ||
            (os::get_variable(identity, "PMIX_RANK") && may_serve_pmix(parent)));
}

} // namespace

std::optional<pid_t> find_launcher()
{
    const os::Environment identity = task_identity();
    if (identity.empty() || !does_proc_use_own_ids()) {
        return std::nullopt;
    }
    pid_t task = getpid();
    pid_t parent = getppid();
    while (parent > init_process && belongs_to_task(parent, identity)) {
        task = std::exchange(parent, os::parent_of(parent));
    }
    if (parent <= init_process || !has_started_task(parent, task, identity)) {
        return std::nullopt;
    }
    return parent;
}

void name_launcher_as_ptracer()
{
    if (os::ptrace_scope() == os::PtraceScope::descendants) {
        if (const std::optional<pid_t> launcher = find_launcher()) {
            prctl(PR_SET_PTRACER, static_cast<unsigned long>(*launcher));
        }
    }
}

} // namespace moor::runtime

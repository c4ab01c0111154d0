#include "dpm/spawn.hpp"

#include "coll/context_id.hpp"
#include "dpm/blocking.hpp"
#include "dpm/spawn_client.hpp"
#include "dpm/wireup.hpp"
#include "os/environment.hpp"
#include "os/rlimits.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>
#include <utility>

namespace moor::dpm {
namespace {

// The jobs from which this process has recently disconnected, and when.
std::map<JobId, Instant>& disconnected_jobs()
{
    static auto* const jobs = new std::map<JobId, Instant>;
    std::erase_if(*jobs, [](const auto& entry) {
        return Clock::now() - entry.second > rpc::spawn::slot_release_timeout;
    });
    return *jobs;
}

bool is_runnable(const std::string& path)
{
    struct stat status = {};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
}

std::string resolve_path(const std::string& folder, const std::string& path)
{
    return path.starts_with('/') ? path : path.empty() ? folder : folder + "/" + path;
}

// Searches `search_path`, then PATH, then the children's working folder, then this process's. A command that
// is not found here is left for the children's nodes to find.
std::string find_command(const std::string& command, const std::string& search_path,
                         const std::string& own_folder, const std::string& child_folder)
{
    const bool is_bare = command.find('/') == std::string::npos;
    std::vector<std::string> folders = split(search_path, ":");
    if (const char* variable = std::getenv("PATH"); is_bare && variable != nullptr) {
        std::ranges::move(split(variable, ":"), std::back_inserter(folders));
    }
    folders.insert(folders.end(), {child_folder, own_folder});
    for (const std::string& folder : folders) {
        if (std::string file = resolve_path(resolve_path(own_folder, folder), command); is_runnable(file)) {
            return file;
        }
    }
    return command;
}

// Children inherit the root's current environment and limits, which may differ from its agent's.
rpc::spawn::SpawnJob make_request(const runtime::Runtime& runtime, std::vector<SpawnCommand> commands)
{
    rpc::spawn::SpawnJob request;
    for (SpawnCommand& command : commands) {
        request.programs.push_back(std::move(command.program));
        read_placement(command.info, request);
    }
    request.root_node = runtime.node_name();
    request.environment = os::own_environment();
    request.late_after = std::chrono::seconds(settings::integer(settings::late_report));
    for (const auto& [job, when] : disconnected_jobs()) {
        request.disconnected_jobs.push_back(job);
    }
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        request.limits.push_back(os::own_limit(resource));
    }
    return request;
}

// Returns once the child job is ready for the wire-up. See SpawnResult::has_started.
std::vector<std::uint8_t> start_child_job(SpawnClient& client, const rpc::spawn::SpawnJob& request)
{
    const auto counts = decode<std::vector<Rank>>(client.call<rpc::spawn::Payload>(request).bytes);
    std::vector<std::uint8_t> has_started;
    for (std::size_t index = 0; index < counts.size(); index++) {
        has_started.insert(has_started.end(), counts[index], 1);
        has_started.insert(has_started.end(), request.programs.at(index).ranks - counts[index], 0);
    }
    return has_started;
}

} // namespace

SpawnCommand make_spawn_command(const std::string& command, char** argv, Rank ranks, InfoLookup info)
{
    char own_folder[PATH_MAX];
    if (getcwd(own_folder, sizeof own_folder) == nullptr) {
        fail_system("cannot tell the working folder");
    }
    rpc::Program program = {{}, ranks, {}, resolve_path(own_folder, info("wdir"))};
    program.arguments = os::copy_environment(argv);
    program.arguments.insert(program.arguments.begin(),
                             find_command(command, info("path"), own_folder, program.folder));
    if (const std::string handler = info("mpi_initial_errhandler"); !handler.empty()) {
        os::set_variable(program.variables, settings::initial_errhandler.name, handler);
    }
    if (const std::string kinds = info("mpi_memory_alloc_kinds"); !kinds.empty()) {
        os::set_variable(program.variables, settings::memory_alloc_kinds.name, kinds);
    }
    return {std::move(program), std::move(info)};
}

SpawnResult spawn(runtime::Runtime& runtime, comm::Comm& parents, Rank root,
                  const std::function<std::vector<SpawnCommand>()>& read_commands)
{
    std::optional<SpawnClient> client;
    std::string first_command;
    std::vector<std::uint8_t> has_started;
    const LeaderExchange exchange = [&](const Encoded& bytes, bool is_last) {
        std::vector<SpawnCommand> commands;
        if (!client) {
            commands = read_commands();
            first_command = commands.front().program.arguments.front();
        }
        try {
            if (!client) {
                const rpc::spawn::SpawnJob request = make_request(runtime, std::move(commands));
                has_started = start_child_job(client.emplace(runtime), request);
            }
            return client->exchange(bytes, is_last);
        } catch (const Error& error) {
            fail("cannot spawn {}: {}", first_command, error.what());
        }
    };
    comm::Comm intercomm = connect_groups(runtime, parents, root, exchange);

    std::uint64_t requested = has_started.size();
    run_collective(parents, coll::broadcast, buffer_of(&requested), root);
    has_started.resize(requested, 1);
    if (std::cmp_not_equal(requested, intercomm.remote_size())) {
        run_collective(parents, coll::broadcast, buffer_of(has_started), root);
    }
    return {std::move(intercomm), std::move(has_started)};
}

// The children use a communicator of their own, since a job that uses only sessions has no MPI_COMM_WORLD.
comm::Comm connect_to_parent(runtime::Runtime& runtime)
{
    std::optional<SpawnClient> client;
    const LeaderExchange exchange = [&](const Encoded& bytes, bool is_last) {
        if (!client) {
            client.emplace(runtime);
            client->send(rpc::spawn::ChildReady{runtime.identity().spawn_id, runtime.identity().job});
        }
        return client->exchange(bytes, is_last);
    };
    comm::Comm children = runtime.make_comm(
        coll::derived_context(runtime.engine(), *runtime.world(), {}, "parent"), runtime.world());
    return connect_groups(runtime, children, 0, exchange);
}

void note_comm_freed(const comm::Comm& comm)
{
    if (comm.is_inter() && comm.engine().is_foreign(comm.peer(0))) {
        disconnected_jobs()[comm.engine().jobs().name_of(comm.peer(0)).job] = Clock::now();
    }
}

} // namespace moor::dpm

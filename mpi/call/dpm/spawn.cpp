// MPI_Comm_spawn, and the children's side of it.
#include "mpi/call/dpm/spawn.hpp"

#include "coll/context_id.hpp"
#include "mpi/call/dpm/spawn_client.hpp"
#include "mpi/call/dpm/spawn_keys.hpp"
#include "mpi/generated/dynamic.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"

#include <map>
#include <sys/resource.h>
#include <sys/stat.h>
#include <utility>

namespace moor::mpi {
namespace {

namespace spawn = rpc::spawn;

constexpr Rank most_children = 1'000'000;

constinit MPI_Comm parent_handle = MPI_COMM_NULL;

// What the root reads from its arguments.
struct SpawnRequest {
    spawn::SpawnJob order;
    std::vector<const Info*> infos; // for each program
};

// Other jobs from which this process has lately parted, and when.
std::map<JobId, Instant>& released_jobs()
{
    static auto* const jobs = new std::map<JobId, Instant>;
    std::erase_if(
        *jobs, [](const auto& entry) { return Clock::now() - entry.second > spawn::slot_release_timeout; });
    return *jobs;
}

bool is_runnable(const std::string& path)
{
    struct stat status = {};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
}

std::string from_folder(const std::string& folder, const std::string& path)
{
    return path.starts_with('/') ? path : path.empty() ? folder : folder + "/" + path;
}

// The folders of the key `path` come first, then PATH, then the children's working folder and this process's.
// What is not found here is left for the children's nodes to find.
std::string locate(const std::string& command, const std::string& path, const std::string& own_folder,
                   const std::string& their_folder)
{
    const bool is_bare = command.find('/') == std::string::npos;
    std::vector<std::string> folders = split(path, ":");
    if (const char* variable = std::getenv("PATH"); is_bare && variable != nullptr) {
        std::ranges::move(split(variable, ":"), std::back_inserter(folders));
    }
    folders.insert(folders.end(), {their_folder, own_folder});
    for (const std::string& folder : folders) {
        if (std::string file = from_folder(from_folder(own_folder, folder), command); is_runnable(file)) {
            return file;
        }
    }
    return command;
}

void add_program(SpawnRequest& request, const char* command, char** argv, int maxprocs, const Info* info)
{
    spawn::SpawnJob& spawn = request.order;
    if (command == nullptr || *command == '\0') {
        reject(MPI_ERR_ARG, "command {} is null or empty", spawn.programs.size());
    }
    natural(named("maxprocs", maxprocs));
    char own_folder[PATH_MAX];
    if (getcwd(own_folder, sizeof own_folder) == nullptr) {
        fail_system("cannot tell the working folder");
    }
    rpc::Program program = {{}, maxprocs, {}, from_folder(own_folder, hint(info, "wdir"))};
    program.arguments = os::copy_environment(argv);
    program.arguments.insert(program.arguments.begin(),
                             locate(command, hint(info, "path"), own_folder, program.folder));
    if (const std::string handler = hint(info, "mpi_initial_errhandler"); !handler.empty()) {
        os::set_variable(program.variables, settings::initial_errhandler.name, handler);
    }
    spawn.programs.push_back(std::move(program));
    request.infos.push_back(info);
}

Rank count_children(const spawn::SpawnJob& spawn)
{
    std::int64_t count = 0;
    for (const rpc::Program& program : spawn.programs) {
        count += program.ranks;
    }
    if (count < 1 || count > most_children) {
        reject(MPI_ERR_ARG, "maxprocs asks for {} processes, but one call starts 1 to {}", count,
               most_children);
    }
    return static_cast<Rank>(count);
}

// Children start as this process is now, which may not be how its agent is.
void describe_self(spawn::SpawnJob& spawn)
{
    spawn.root_node = current_runtime().node_name();
    spawn.environment = os::own_environment();
    spawn.late_after = std::chrono::seconds(settings::integer(settings::late_report));
    for (const auto& [job, when] : released_jobs()) {
        spawn.disconnected_jobs.push_back(job);
    }
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        spawn.limits.push_back(os::own_limit(resource));
    }
}

// `describe` runs at the root alone. Elsewhere the length of `errcodes` is known only after a success.
Ref<Communicator> spawn_job(Communicator& comm, Rank root, int* errcodes,
                            const std::function<void(SpawnRequest&)>& describe)
{
    check_root(comm, root);
    std::optional<SpawnClient> errand;
    std::string title;
    std::vector<int> codes;
    const auto start = [&](SpawnRequest& request) {
        spawn::SpawnJob& order = request.order;
        for (const Info* info : request.infos) {
            read_placement(info, order);
        }
        describe_self(order);
        const auto counts = decode<std::vector<Rank>>(errand.emplace().ask<spawn::Payload>(order).bytes);
        for (std::size_t index = 0; index < counts.size(); index++) {
            codes.insert(codes.end(), counts[index], MPI_SUCCESS);
            codes.insert(codes.end(), order.programs.at(index).ranks - counts[index], MPI_ERR_SPAWN);
        }
    };
    const LeaderExchange bridge = [&](const Encoded& bytes, bool is_last) {
        SpawnRequest request;
        if (!errand) {
            describe(request);
            const Rank count = count_children(request.order);
            if (errcodes != MPI_ERRCODES_IGNORE) {
                std::fill_n(errcodes, count, MPI_ERR_SPAWN);
            }
            title = request.order.programs.front().arguments.front();
        }
        try {
            if (!errand) {
                start(request);
            }
            return errand->ask<spawn::Payload>(spawn::Payload{bytes, is_last}).bytes;
        } catch (const Error& error) {
            fail("cannot spawn {}: {}", title, error.what());
        }
    };
    Ref<Communicator> children = comm.derive(connect_groups(comm.core, root, bridge, MPI_ERR_SPAWN));

    std::uint64_t count = codes.size();
    perform_now(comm.core, coll::broadcast, bytes_of(count), root);
    codes.resize(count, MPI_SUCCESS);
    if (std::cmp_not_equal(count, children->remote_size())) { // the key `soft` has left some out
        perform_now(comm.core, coll::broadcast, bytes_of(codes), root);
    }
    if (errcodes != MPI_ERRCODES_IGNORE) {
        std::ranges::copy(codes, errcodes);
    }
    return children;
}

// In a team of its own, since a job that uses only sessions has no MPI_COMM_WORLD.
Ref<Communicator> introduce_to_parent(rpc::RpcId brood)
{
    runtime::Runtime& runtime = current_runtime();
    std::optional<SpawnClient> errand;
    const LeaderExchange bridge = [&](const Encoded& bytes, bool is_last) {
        if (!errand) {
            errand.emplace().tell(spawn::ChildReady{brood, runtime.identity().job});
        }
        return errand->ask<spawn::Payload>(spawn::Payload{bytes, is_last}).bytes;
    };
    comm::Comm job =
        make_core(coll::derived_context(runtime.engine(), *runtime.world(), {}, "parent"), runtime.world());
    return make_ref<Communicator>(connect_groups(job, 0, bridge, MPI_ERR_SPAWN), Errhandler::initial(),
                                  nullptr);
}

} // namespace

void call::comm_spawn(const char* command, char** argv, int maxprocs, Deferred<Info> info, int root,
                      Communicator& comm, Ref<Communicator>& intercomm, int* array_of_errcodes)
{
    intercomm = spawn_job(comm, root, array_of_errcodes, [&](SpawnRequest& request) {
        add_program(request, command, argv, maxprocs, optional_object<Info>(info.handle()));
    });
}

void call::comm_spawn_multiple(int count, Array<char*> array_of_commands, char*** array_of_argv,
                               Array<const int> array_of_maxprocs, Array<const MPI_Info> array_of_info,
                               int root, Communicator& comm, Ref<Communicator>& intercomm,
                               int* array_of_errcodes)
{
    intercomm = spawn_job(comm, root, array_of_errcodes, [&](SpawnRequest& request) {
        for (int index = 0; index < natural(named("count", count)); index++) {
            add_program(request, array_of_commands.first(count)[index],
                        array_of_argv != MPI_ARGVS_NULL ? array_of_argv[index] : nullptr,
                        array_of_maxprocs.first(count)[index],
                        optional_object<Info>(named("array_of_info", array_of_info.first(count)[index])));
        }
    });
}

void connect_to_parent()
{
    static bool has_begun = false;
    static bool is_over = false;
    const rpc::RpcId brood = current_runtime().identity().spawn_id;
    if (brood == 0) {
        return;
    }
    if (std::exchange(has_begun, true)) { // perhaps in another thread
        current_engine().wait_until([] { return is_over; });
        return;
    }
    try {
        const Ref<Communicator> parent = introduce_to_parent(brood);
        parent->name = "MPI_COMM_PARENT";
        parent_handle = publish(parent.get());
    } catch (...) {
        is_over = true;
        throw;
    }
    is_over = true;
}

void note_release(const Communicator& comm)
{
    if (comm.is_inter() && current_engine().channel().is_foreign(comm.peer(0))) {
        released_jobs()[current_engine().jobs().name_of(comm.peer(0)).job] = Clock::now();
    }
}

void forget_if_parent(const Communicator& comm)
{
    if (comm.key() == abi::key_of(parent_handle)) {
        parent_handle = MPI_COMM_NULL;
    }
}

void call::comm_get_parent(MPI_Comm& parent)
{
    parent = parent_handle;
}

} // namespace moor::mpi

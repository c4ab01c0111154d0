// MPI_Comm_spawn's arguments and error codes, and the parent's handle. The protocol is in src/dpm/spawn.cpp.
#include "mpi/call/dpm/spawn.hpp"

#include "dpm/spawn.hpp"
#include "mpi/call/dpm/arguments.hpp"
#include "mpi/call/dpm/errors.hpp"
#include "mpi/generated/dynamic.hpp"

#include <algorithm>
#include <utility>

namespace moor::mpi {
namespace {

using SpawnCommands = std::vector<dpm::SpawnCommand>;

constexpr Rank max_children = 1'000'000;

constinit MPI_Comm parent_handle = MPI_COMM_NULL;

void add_command(SpawnCommands& commands, const char* command, char** argv, int maxprocs, const Info* info)
{
    if (command == nullptr || *command == '\0') {
        reject(MPI_ERR_ARG, "command {} is null or empty", commands.size());
    }
    natural(named("maxprocs", maxprocs));
    commands.push_back(dpm::make_spawn_command(command, argv, maxprocs,
                                               [info](std::string_view key) { return hint(info, key); }));
}

Rank count_children(const SpawnCommands& commands)
{
    std::int64_t count = 0;
    for (const dpm::SpawnCommand& command : commands) {
        count += command.program.ranks;
    }
    if (count < 1 || count > max_children) {
        reject(MPI_ERR_ARG, "maxprocs asks for {} processes, but one call starts 1 to {}", count,
               max_children);
    }
    return static_cast<Rank>(count);
}

// `add_commands` runs only at the root. Other ranks know the length of `errcodes` only after a success.
Ref<Communicator> spawn_job(Communicator& comm, Rank root, int* errcodes,
                            const std::function<void(SpawnCommands&)>& add_commands)
{
    check_root(comm, root);
    const auto read_commands = [&] {
        SpawnCommands commands;
        add_commands(commands);
        const Rank count = count_children(commands);
        if (errcodes != MPI_ERRCODES_IGNORE) {
            std::fill_n(errcodes, count, MPI_ERR_SPAWN);
        }
        return commands;
    };
    dpm::SpawnResult result = run_dpm(MPI_ERR_SPAWN, [&] {
        return dpm::spawn(current_runtime(), comm.core, root, at_leader(read_commands));
    });
    if (errcodes != MPI_ERRCODES_IGNORE) {
        std::ranges::transform(result.has_started, errcodes,
                               [](bool has_started) { return has_started ? MPI_SUCCESS : MPI_ERR_SPAWN; });
    }
    return comm.derive(std::move(result.intercomm));
}

} // namespace

void call::comm_spawn(const char* command, char** argv, int maxprocs, Deferred<Info> info, int root,
                      Communicator& comm, Ref<Communicator>& intercomm, int* array_of_errcodes)
{
    intercomm = spawn_job(comm, root, array_of_errcodes, [&](SpawnCommands& commands) {
        add_command(commands, command, argv, maxprocs, optional_object<Info>(info.handle()));
    });
}

void call::comm_spawn_multiple(int count, Array<char*> array_of_commands, char*** array_of_argv,
                               Array<const int> array_of_maxprocs, Array<const MPI_Info> array_of_info,
                               int root, Communicator& comm, Ref<Communicator>& intercomm,
                               int* array_of_errcodes)
{
    intercomm = spawn_job(comm, root, array_of_errcodes, [&](SpawnCommands& commands) {
        for (int index = 0; index < natural(named("count", count)); index++) {
            add_command(commands, array_of_commands.first(count)[index],
                        array_of_argv != MPI_ARGVS_NULL ? array_of_argv[index] : nullptr,
                        array_of_maxprocs.first(count)[index],
                        optional_object<Info>(named("array_of_info", array_of_info.first(count)[index])));
        }
    });
}

void connect_to_parent()
{
    static bool has_begun = false;
    static bool has_ended = false;
    if (current_runtime().identity().spawn_id == 0) {
        return;
    }
    if (std::exchange(has_begun, true)) { // perhaps in another thread
        current_engine().wait_until([] { return has_ended; });
        return;
    }
    try {
        const auto parent = make_ref<Communicator>(
            run_dpm(MPI_ERR_SPAWN, [] { return dpm::connect_to_parent(current_runtime()); }),
            Errhandler::initial(), nullptr);
        parent->name = "MPI_COMM_PARENT";
        parent_handle = publish(parent.get());
    } catch (...) {
        has_ended = true;
        throw;
    }
    has_ended = true;
}

void note_comm_freed(const Communicator& comm)
{
    dpm::note_comm_freed(comm.core);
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

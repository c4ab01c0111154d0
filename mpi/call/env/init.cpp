// MPI_Init and MPI_Finalize, which make and end MPI_COMM_WORLD.
#include "mpi/call/dpm/spawn.hpp"
#include "mpi/call/env/threads.hpp"
#include "mpi/generated/environment.hpp"
#include "mpi/object/memory_kinds.hpp"
#include "util/settings.hpp"

#include <pthread.h>

namespace moor::mpi {
namespace {

struct World {
    enum class Phase { uninitialized, open, closing, closed };

    Phase phase = Phase::uninitialized;
    int thread_level = MPI_THREAD_SINGLE;
    pthread_t main_thread = {};
};

constinit World world;

void describe_launch(const ThreadLevel& level)
{
    Info& environment = Info::environment();
    environment.set("maxprocs", std::to_string(current_runtime().identity().size));
    environment.set("thread_level", level.name);
    environment.set("mpi_initial_errhandler", settings::text(settings::initial_errhandler));
    environment.set(memory_kinds_key, world_memory_kinds());
}

} // namespace

void call::init(int* argc, char*** argv)
{
    int provided = 0;
    call::init_thread(argc, argv, MPI_THREAD_SINGLE, provided);
}

void call::init_thread(int*, char***, int required, int& provided)
{
    if (world.phase != World::Phase::uninitialized) {
        reject(MPI_ERR_OTHER, "MPI has been initialized before, and that can happen only once\n"
                              "  try: ask MPI_Initialized first, or use MPI_Session_init");
    }
    const ThreadLevel level = thread_level_for(required);
    world_memory_kinds() = grant_memory_kinds(nullptr);
    add_client(level.value);
    open_world_communicators();
    world = {World::Phase::open, level.value, pthread_self()};
    describe_launch(level);
    connect_to_parent();
    provided = level.value;
}

void call::finalize()
{
    if (world.phase != World::Phase::open) {
        reject(MPI_ERR_OTHER, "{}",
               world.phase == World::Phase::uninitialized ? "MPI_Init has not been called"
                                                          : "it has been called before");
    }
    world.phase = World::Phase::closing;

    // Libraries clean up in these callbacks, so all of MPI must still work. If a callback fails, this rank
    // must still finalize, because the others wait for it.
    std::exception_ptr failure;
    for (const MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD}) {
        try {
            delete_attributes(*find<Communicator>(handle));
        } catch (const Failure& error) {
            failure = std::make_exception_ptr(TargetedFailure(error, default_error_target()));
        }
    }

    remove_client(runtime::Runtime::ReleaseMode::collective);
    process_buffer() = nullptr;
    close_world_communicators();
    world.phase = World::Phase::closed;
    if (failure) {
        std::rethrow_exception(failure);
    }
}

void call::initialized(int& flag)
{
    flag = world.phase != World::Phase::uninitialized;
}

void call::finalized(int& flag)
{
    flag = world.phase == World::Phase::closed;
}

// The standard lets it end the whole job, whatever the communicator.
void call::abort(Deferred<Communicator>, int errorcode)
{
    runtime::Runtime::abort(errorcode,
                            fmt::format("{} called MPI_Abort with code {}", this_process(), errorcode));
}

void call::query_thread(int& provided)
{
    const bool has_only_sessions = world.phase == World::Phase::uninitialized;
    provided =
        has_only_sessions && engine::library_lock.is_enabled() ? MPI_THREAD_MULTIPLE : world.thread_level;
}

void call::is_thread_main(int& flag)
{
    flag =
        world.phase != World::Phase::uninitialized && pthread_equal(world.main_thread, pthread_self()) != 0;
}

} // namespace moor::mpi

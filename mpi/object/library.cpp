#include "mpi/object/library.hpp"

#include "engine/progress_thread.hpp"
#include "memory/driver_watch.hpp"
#include "mpi/object/failure.hpp"
#include "mpi/object/request.hpp"
#include "rpc/daemons.hpp"
#include "util/settings.hpp"

namespace moor::mpi {
namespace {

int clients = 0;

void watch_for_gpus()
{
    const std::string agent = rpc::agent_program(rpc::CallerLocation::library);
    memory::watch_for_driver(
        agent.substr(0, agent.rfind('/')) + "/marker.so",
        [](std::function<void()> action) { engine::library_lock.when_released(std::move(action)); });
}

} // namespace

void detail::reject_not_running()
{
    if (runtime::Runtime::current() == nullptr) {
        reject(MPI_ERR_OTHER, "MPI has not been initialized\n  try: call MPI_Init or MPI_Session_init first");
    }
    reject(MPI_ERR_OTHER,
           "MPI has been finalized\n  try: look for a destructor or an exit handler that uses MPI");
}

std::string this_process()
{
    const runtime::Runtime* runtime = runtime::Runtime::current();
    return runtime != nullptr ? fmt::format("rank {} on {}", runtime->identity().rank, runtime->node_name())
                              : "a process";
}

void add_client(int thread_level)
{
    const bool is_async = settings::flag(settings::async_progress);

    // Clients may belong to different threads, whatever level each has asked for.
    if (thread_level == MPI_THREAD_MULTIPLE || clients > 0) {
        engine::library_lock.enable();
    } else if (thread_level != MPI_THREAD_SINGLE) { // another thread may open a session during any call
        engine::library_lock.bias_to_this_thread();
    }
    [[maybe_unused]] static const bool once = (watch_for_gpus(), true);
    detail::running_engine = &runtime::Runtime::acquire().engine();
    engine::library_lock.set_running(true);
    if (clients++ == 0 && is_async) {
        engine::start_async_progress(current_engine());
    }
}

void remove_client(runtime::Runtime::ReleaseMode mode)
{
    if (clients == 1) {
        engine::release_all_progress(); // windows may not have been freed
    }
    current_runtime().release(mode);
    reap_abandoned_requests();
    if (--clients == 0) {
        engine::library_lock.set_running(false);
        detail::running_engine = nullptr;
    }
}

} // namespace moor::mpi

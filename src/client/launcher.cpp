#include "client/launcher.hpp"

#include "client/pmix.hpp"
#include "os/process.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <cstdio>
#include <thread>

namespace moor::client {
namespace {

// An aborted srun drops output that is still in transit, and TCP can delay that output by 200 ms.
constexpr auto time_to_forward_output = std::chrono::milliseconds(250);

// Given a signal, scancel goes straight to the nodes, and misses those that have not launched the step yet.
// Given none, it has the controller tell srun to abort the step.
void cancel_step(const std::string& scancel, const std::string& step)
{
    const std::vector<std::string> command = {access(scancel.c_str(), X_OK) == 0 ? scancel : "scancel", step};
    pid_t child = 0;
    if (posix_spawnp(&child, command[0].c_str(), nullptr, nullptr, os::to_c_strings(command).data(),
                     environ) == 0) {
        waitpid(child, nullptr, 0);
    }
}

void await_output_forwarded()
{
    flush_output();
    os::await_output_drained();
    std::this_thread::sleep_for(time_to_forward_output);
}

} // namespace

void Launcher::abort(int status, bool last_resort) noexcept
{
    try {
        if (manager) {
            await_output_forwarded();
        }
        if (offers_pmix && !manager) {
            manager = std::make_unique<Pmix>();
        }
        if (manager) {
            manager->abort(status, last_resort);
            return;
        }
    } catch (const std::exception&) { // the job's own failure has been reported, and matters more
    }
    if (last_resort && !slurm_step.empty()) {
        await_output_forwarded();
        cancel_step(scancel, slurm_step);
    }
}

// When the first rank exits, Hydra kills all others and reports that as the job's status, unless it has
// received an abort by then. Any rank may be the first, so each sends one.
void Launcher::on_job_ended(int status) noexcept
{
    if (manager && !offers_pmix) {
        abort(status, false);
    }
}

// Another thread may be blocked in a read or a write while it holds a stream's lock.
void flush_output()
{
    for (FILE* stream : {stdout, stderr}) {
        if (ftrylockfile(stream) == 0) {
            std::fflush(stream);
            funlockfile(stream);
        }
    }
}

void exit_rank(int status)
{
    flush_output();
    _exit(status);
}

} // namespace moor::client

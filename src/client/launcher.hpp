// What a rank knows about its launcher, and how it has the launcher end the job.
#pragma once

#include "client/process_manager.hpp"
#include "os/descriptor.hpp"
#include "util/ids.hpp"

#include <memory>
#include <string>

namespace moor::client {

struct Launcher {
    bool offers_pmix = false;
    std::unique_ptr<ProcessManager> manager = {}; // created on first need
    int application = 0;                          // MPI_APPNUM
    Rank universe = 0;                            // MPI_UNIVERSE_SIZE
    std::string slurm_step = {};
    std::string scancel = {};           // tried before the one in PATH
    os::Descriptor rank_lock = {};      // keeps programs that this rank runs from joining as the same rank
    os::Descriptor starter_socket = {}; // keeps the hub alive, if this rank started it
    bool survives_job = false;          // the end of the job throws an Error, and the process does not exit

    // Has the launcher end the job. Without PMIx or PMI-1 that takes scancel, which loses the exit status, so
    // it is done only as a `last_resort`.
    void abort(int status, bool last_resort) noexcept;

    // Called before the rank exits because the hub has ended the job.
    void on_job_ended(int status) noexcept;
};

// Flushes stdout and stderr, but skips a stream that another thread has locked.
void flush_output();

// Exits with buffered output flushed. It skips the exit handlers, because they might call MPI.
[[noreturn]] void exit_rank(int status);

} // namespace moor::client

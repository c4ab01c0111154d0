// The agent's record of each rank of its node.
#pragma once

#include "rpc/async_connection.hpp"
#include "rpc/messages.hpp"

namespace moor::agent {

// A rank's *task* is the process that the launcher started. Its *MPI process* is the one that calls MPI_Init:
// the task itself or one of its descendants, and a different one for each run.
struct LocalRank {
    enum class State {
        absent,  // no MPI process has joined yet, or it was told to use PMIx instead
        waiting, // it has joined, and the run has not begun
        active,
        idle,    // it has finalized its last session
        leaving, // it is in the finalize fence
        left,    // the fence is complete, or it exited while idle
    };

    Rank rank = 0;
    os::Process task = {};
    os::EventLoop::Registration task_watch = {};
    bool task_has_ended = false;

    State state = State::absent;
    int run = 0;                                           // the last run that it joined
    std::unique_ptr<rpc::AsyncConnection> connection = {}; // to the MPI process
    os::Process mpi_process = {};
    os::EventLoop::Registration mpi_process_watch = {};
    rpc::Join request = {}; // kept while it is waiting
    CpuSet cpus = {};
    std::optional<std::vector<int>> gpus = {}; // those of the last MPI process that a run admitted
    std::vector<os::Descriptor> streams =
        {}; // its stdout and stderr, if it has sent them for jobs that it spawns

    // Whether the exit of its MPI process would be a failure.
    bool is_in_mpi() const { return state != State::absent && state != State::idle && state != State::left; }

    void send(const rpc::Packet& packet, const os::Descriptor& file = {})
    {
        if (connection) {
            connection->send(packet, file);
        }
    }
};

using LocalRanks = std::vector<LocalRank>;

} // namespace moor::agent

// MPI_Comm_spawn, in the parents and in the children. The root asks the root hub to start a child job, and
// the two groups then wire up through that hub.
#pragma once

#include "comm/comm.hpp"
#include "dpm/spawn_keys.hpp"
#include "rpc/spawn_messages.hpp"
#include "runtime/runtime.hpp"

#include <functional>
#include <string>
#include <vector>

namespace moor::dpm {

struct SpawnCommand {
    rpc::Program program;
    InfoLookup info;
};

// Looks up the command, and applies the info keys that describe one program. `argv` may be null.
SpawnCommand make_spawn_command(const std::string& command, char** argv, Rank ranks, InfoLookup info);

struct SpawnResult {
    comm::Comm intercomm;

    // At every parent, a flag for each process that was asked for. Only the info key `soft` leaves some out.
    std::vector<std::uint8_t> has_started;
};

// Collective over `parents`. `read_commands` runs only at the root, as part of its LeaderExchange, and
// returns at least one command.
SpawnResult spawn(runtime::Runtime& runtime, comm::Comm& parents, Rank root,
                  const std::function<std::vector<SpawnCommand>()>& read_commands);

// Collective over a spawned job. Returns the intercommunicator to its parents.
comm::Comm connect_to_parent(runtime::Runtime& runtime);

// Call it when the program frees or disconnects a communicator. A job at its other end may be about to exit,
// so a spawn soon afterwards waits for that job's slots.
void note_comm_freed(const comm::Comm& comm);

} // namespace moor::dpm

// Lets a node's ranks use CMA on one another under Yama.
//
// With ptrace_scope=1, a process may read only its descendants' memory, and ranks are siblings. But a process
// can name one "ptracer", whose descendants may then read it too. A rank names the launcher's process that
// started its task, which is the nearest ancestor of all the node's tasks: slurmstepd, the agent under
// mpiexec, or another launcher's proxy.
#pragma once

#include <sys/types.h>

#include <optional>

namespace moor::runtime {

// That process, however many wrappers stand between. It returns nothing in case of doubt: for a rank that has
// been adopted by init or by a subreaper, and for one whose launcher is outside its PID namespace.
std::optional<pid_t> find_launcher();

// Call it before the first packet to a local peer. If it names nobody, the peers copy through shared memory.
void name_launcher_as_ptracer();

} // namespace moor::runtime

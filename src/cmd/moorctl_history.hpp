// moorctl history: ranks cables, ports and nodes by the jobs that they hurt, from the system log.
#pragma once

namespace moor::cmd {

int run_history(int argc, char** argv);

} // namespace moor::cmd

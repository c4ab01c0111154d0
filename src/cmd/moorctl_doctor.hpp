// moorctl doctor: checks this node, or all the nodes of the job that it is started as.
#pragma once

namespace moor::cmd {

// Returns the exit status. Throws an Error for a wrong option.
int run_doctor(int argc, char** argv);

} // namespace moor::cmd

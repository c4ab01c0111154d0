// moorctl run: runs a program that was built for another MPI on Moor, whatever its run path says.
#pragma once

namespace moor::cmd {

// Returns only after --help. Throws an Error if the program cannot run on Moor.
int run_program(int argc, char** argv);

} // namespace moor::cmd

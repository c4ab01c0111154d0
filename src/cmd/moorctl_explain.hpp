// moorctl explain: the choice of network for this node, or for the job in a saved report.
#pragma once

namespace moor::cmd {

// Returns the exit status. Throws an Error for a wrong option or a report that cannot be read.
int run_explain(int argc, char** argv);

} // namespace moor::cmd

// moorctl status: who waits for whom in a running job, and the traffic of its interfaces.
#pragma once

namespace moor::cmd {

int run_status(int argc, char** argv);

} // namespace moor::cmd

// `moorctl settings`: the table of settings, with their values in this environment.
#pragma once

namespace moor::cmd {

int run_settings(int argc, char** argv);

} // namespace moor::cmd

// `moorctl settings`: the table of settings, with their values in this environment.
#pragma once

namespace moor::cmd {

int run_settings(int count, char** words);

} // namespace moor::cmd

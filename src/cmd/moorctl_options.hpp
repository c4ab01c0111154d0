// Parses the options of one of moorctl's commands.
#pragma once

#include "plan/policy.hpp"

#include <getopt.h>

#include <functional>
#include <string_view>

namespace moor::cmd {

// Calls `on_option` with the code of each option, whose value is then in `optarg`. argv[0] is the command's
// name, and the table ends with an empty entry. Throws an Error with a suggestion for any other argument.
// Every command has -h, and `short_options` lists its other short options.
void read_options(int argc, char** argv, const option* table, const std::function<void(int code)>& on_option,
                  std::string_view short_options = "");

// The same, but it stops at the first argument that is not an option, and returns its index.
int read_leading_options(int argc, char** argv, const option* table,
                         const std::function<void(int code)>& on_option, std::string_view short_options = "");

// The same, but it returns the arguments that are not options, which may stand anywhere.
std::vector<std::string> read_options_and_operands(int argc, char** argv, const option* table,
                                                   const std::function<void(int code)>& on_option);

// Stores `optarg` for --iface, --provider or --site, whose codes are 'i', 'p' and 's'.
void read_policy_option(int code, plan::PolicySources& sources);

} // namespace moor::cmd

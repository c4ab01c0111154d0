// Reading the options of one of moorctl's commands.
#pragma once

#include <getopt.h>

#include <functional>
#include <string_view>

namespace moor::cmd {

// Calls `take` with the code of each option, whose value is then in `optarg`. The first word is the command's
// name, and the table ends with an empty entry. Throws an Error for any other word, with a suggestion.
// Every command has -h. `short_options` lists its other letters.
void read_options(int count, char** words, const option* table, const std::function<void(int code)>& take,
                  std::string_view short_options = "");

// The same, but it stops at the first word that is no option, and gives that word's index.
int read_leading_options(int count, char** words, const option* table,
                         const std::function<void(int code)>& take, std::string_view short_options = "");

} // namespace moor::cmd

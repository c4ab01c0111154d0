// Reads host files and config files, with any line endings and with or without a byte-order mark.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace moor::hosts {

// Throws an Error for a file that cannot be read, or is beyond 64 MiB.
std::string read_text_file(const std::string& path);

// Calls `action` for each line, without its line end or a byte-order mark. An Error that it throws gets
// "NAME:NUMBER: " in front.
void for_each_line(std::string_view text, std::string_view name,
                   const std::function<void(std::string_view line)>& action);

// Quotes, backslashes and comments work as in a shell, but nothing is expanded.
std::vector<std::string> split_words(std::string_view line);

} // namespace moor::hosts

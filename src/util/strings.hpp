// Writing many names briefly, and guessing which name was meant.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moor {

// n1, n2, n3, n7 and login become "login,n[1-3,7]", which Slurm can read.
std::string fold_names(std::span<const std::string> names);

// 0, 1, 2 and 7 become "0-2,7". They must ascend.
std::string fold_numbers(std::span<const int> numbers);

// "rank 3" or "ranks 0-2,7". They must ascend.
std::string format_ranks(std::span<const int> ranks);

// "1 node" or "2 nodes".
std::string quantity(std::size_t count, std::string_view noun);

std::string join(std::span<const std::string> parts, std::string_view separator);
std::vector<std::string> split(std::string_view text, std::string_view separators); // no empty parts

// Appends `item` unless it is empty or already there.
void add_once(std::vector<std::string>& list, const std::string& item);

// The one of `known` that `typed` is most likely a misspelling of. Empty if none is close.
std::string closest_match(std::string_view typed, std::span<const std::string> known);

// Rows of cells as lines with aligned columns. Each line starts with a newline and two spaces.
std::string tabulate(const std::vector<std::vector<std::string>>& rows);

} // namespace moor

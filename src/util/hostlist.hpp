// Compact notation for lists of host names, ranks and other numbers.
#pragma once

#include <span>
#include <string>

namespace moor {

// Slurm's host list syntax: n1, n2, n3, n7 and login become "login,n[1-3,7]".
std::string fold_names(std::span<const std::string> names);

// 0, 1, 2 and 7 become "0-2,7". The numbers must be in ascending order.
std::string fold_numbers(std::span<const int> numbers);

// "rank 3" or "ranks 0-2,7". The ranks must be in ascending order.
std::string format_ranks(std::span<const int> ranks);

} // namespace moor

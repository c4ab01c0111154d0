// Compact notation for lists of host names, ranks and other numbers.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moor {

// Slurm's host list syntax: n1, n2, n3, n7 and login become "login,n[1-3,7]".
std::string fold_names(std::span<const std::string> names);

// 0, 1, 2 and 7 become "0-2,7". The numbers must be in ascending order.
std::string fold_numbers(std::span<const int> numbers);

// The inverse of `fold_names`, for names that hold no comma or bracket. Throws an Error for any other text,
// and for more than `limit` names.
std::vector<std::string> unfold_names(std::string_view list, std::size_t limit);

// "01-03,7" gives 01, 02, 03 and 7. Throws an Error for any other text. Before each range is expanded,
// `check_count` gets the total so far, and may throw too.
std::vector<std::string> unfold_numbers(std::string_view ranges,
                                        const std::function<void(std::int64_t)>& check_count);

// "rank 3" or "ranks 0-2,7". The ranks must be in ascending order.
std::string format_ranks(std::span<const int> ranks);

} // namespace moor

#include "util/spelling.hpp"

#include "util/parse_values.hpp"
#include "util/unicode.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace moor {
namespace {

// Counts insertions, deletions, substitutions and swaps of adjacent characters.
std::size_t edit_distance(std::string_view one, std::string_view other)
{
    std::vector<std::size_t> row(other.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    std::vector<std::size_t> above = row;
    for (std::size_t i = 1; i <= one.size(); ++i) {
        const std::vector<std::size_t> two_above = std::exchange(above, row);
        row[0] = i;
        for (std::size_t j = 1; j <= other.size(); ++j) {
            const std::size_t change = one[i - 1] == other[j - 1] ? 0 : 1;
            row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + change});
            if (i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1]) {
                row[j] = std::min(row[j], two_above[j - 2] + 1);
            }
        }
    }
    return row.back();
}

} // namespace

std::string closest_match(std::string_view typed, std::span<const std::string> known)
{
    const std::string plain = lowercase(plain_punctuation(typed));
    std::string best;
    std::size_t least = SIZE_MAX;
    for (const std::string& name : known) {
        const auto [shorter, longer] = std::minmax({plain.size(), name.size()});
        if (longer > 2 * shorter) {
            continue;
        }
        const std::size_t distance = edit_distance(plain, lowercase(name));
        const bool abbreviates = distance == longer - shorter; // "iface" and "interface"
        if ((distance <= std::max<std::size_t>(1, longer / 3) || abbreviates) && distance < least) {
            best = name;
            least = distance;
        }
    }
    return best;
}

} // namespace moor

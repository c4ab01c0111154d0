#include "util/strings.hpp"

#include "util/text.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace moor {
namespace {

// With `width`, numbers are padded with zeros.
std::string fold_padded(std::span<const int> numbers, std::size_t width)
{
    std::vector<std::string> ranges;
    for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
        while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) {
            ++last;
        }
        ranges.push_back(fmt::format("{:0{}}", numbers[first], width));
        if (last > first) {
            ranges.back() += fmt::format("-{:0{}}", numbers[last], width);
        }
    }
    return join(ranges, ",");
}

// Insertions, deletions, substitutions and swaps of neighbours.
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

std::string fold_names(std::span<const std::string> names)
{
    constexpr std::size_t most_digits = 9;
    std::set<std::string> parts;
    std::map<std::string, std::map<std::size_t, std::set<int>>> numbered; // by stem, then by width
    for (const std::string& name : names) {
        const std::size_t stem = name.find_last_not_of("0123456789") + 1;
        const std::size_t digits = name.size() - stem;
        if (digits == 0 || digits > most_digits) {
            parts.insert(name);
        } else {
            const std::size_t width = name[stem] == '0' ? digits : 1;
            numbered[name.substr(0, stem)][width].insert(std::stoi(name.substr(stem)));
        }
    }
    for (auto& [stem, by_width] : numbered) {
        // n10 has no zero in front, yet it continues n09.
        for (const int number : std::exchange(by_width[1], {})) {
            const std::size_t digits = std::to_string(number).size();
            by_width[by_width.contains(digits) ? digits : 1].insert(number);
        }
        for (const auto& [width, numbers] : by_width) {
            const std::string ranges = fold_padded(std::vector<int>(numbers.begin(), numbers.end()), width);
            if (!numbers.empty()) {
                parts.insert(numbers.size() == 1 ? stem + ranges : fmt::format("{}[{}]", stem, ranges));
            }
        }
    }
    return join(std::vector<std::string>(parts.begin(), parts.end()), ",");
}

std::string fold_numbers(std::span<const int> numbers)
{
    return fold_padded(numbers, 1);
}

std::string format_ranks(std::span<const int> ranks)
{
    return (ranks.size() == 1 ? "rank " : "ranks ") + fold_numbers(ranks);
}

std::string quantity(std::size_t count, std::string_view noun)
{
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string join(std::span<const std::string> parts, std::string_view separator)
{
    std::string text;
    for (const std::string& part : parts) {
        if (&part != parts.data()) {
            text += separator;
        }
        text += part;
    }
    return text;
}

std::vector<std::string> split(std::string_view text, std::string_view separators)
{
    std::vector<std::string> parts;
    for (std::size_t start = 0; start < text.size();) {
        const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
        if (const std::string_view part = trim(text.substr(start, end - start)); !part.empty()) {
            parts.emplace_back(part);
        }
        start = end + 1;
    }
    return parts;
}

void add_once(std::vector<std::string>& list, const std::string& item)
{
    if (!item.empty() && std::ranges::find(list, item) == list.end()) {
        list.push_back(item);
    }
}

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

std::string tabulate(const std::vector<std::vector<std::string>>& rows)
{
    std::vector<std::size_t> widths;
    for (const auto& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (std::size_t column = 0; column + 1 < row.size(); ++column) {
            widths[column] = std::max(widths[column], printable_message(row[column]).size());
        }
    }
    std::string text;
    for (const auto& row : rows) {
        text += '\n';
        for (std::size_t column = 0; column < row.size(); ++column) {
            if (widths[column] > 0 || column + 1 == row.size()) {
                text += fmt::format("  {:{}}", printable_message(row[column]),
                                    std::max<std::size_t>(1, widths[column]));
            }
        }
        text.erase(text.find_last_not_of(' ') + 1);
    }
    return text;
}

} // namespace moor

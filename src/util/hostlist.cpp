#include "util/hostlist.hpp"

#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <map>
#include <set>
#include <utility>
#include <vector>

namespace moor {
namespace {

// Pads the numbers with zeros to `width` digits.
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

} // namespace

std::string fold_names(std::span<const std::string> names)
{
    constexpr std::size_t max_digits = 9;
    std::set<std::string> parts;
    std::map<std::string, std::map<std::size_t, std::set<int>>> numbered; // by stem, then by width
    for (const std::string& name : names) {
        const std::size_t stem = name.find_last_not_of("0123456789") + 1;
        const std::size_t digits = name.size() - stem;
        if (digits == 0 || digits > max_digits) {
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

std::vector<std::string> unfold_names(std::string_view list, std::size_t limit)
{
    std::vector<std::string> names;
    const auto check_count = [&](std::int64_t more) {
        if (names.size() + more > limit) {
            fail("the list has more than {} hosts", limit);
        }
    };
    while (!list.empty()) {
        const std::string stem(list.substr(0, list.find_first_of(",[")));
        list.remove_prefix(stem.size());
        std::vector<std::string> numbers = {""};
        if (list.starts_with('[')) {
            const std::size_t end = list.find(']');
            if (end == std::string_view::npos) {
                fail("the range after '{}' is not closed", stem);
            }
            numbers = unfold_numbers(list.substr(1, end - 1), check_count);
            list.remove_prefix(end + 1);
        }
        check_count(std::ssize(numbers));
        if (!list.empty() && !list.starts_with(',')) {
            fail("no comma follows the range after '{}'", stem);
        }
        list.remove_prefix(list.empty() ? 0 : 1);
        for (const std::string& number : numbers) {
            names.push_back(stem + number);
        }
    }
    return names;
}

std::vector<std::string> unfold_numbers(std::string_view ranges,
                                        const std::function<void(std::int64_t)>& check_count)
{
    constexpr std::size_t max_width = 255;
    std::vector<std::string> numbers;
    for (const std::string& range : split(ranges, ",")) {
        const std::size_t dash = range.find('-');
        const std::string_view from = trim(std::string_view(range).substr(0, dash));
        const auto first = parse_integer(from);
        const auto last = parse_integer(range.substr(dash + 1));
        if (!first || !last || *last < *first || *last > INT32_MAX || from.size() > max_width) {
            fail("'{}' is not a number or a rising range such as 01-05", range);
        }
        check_count(std::ssize(numbers) + *last - *first + 1);
        for (std::int64_t number = *first; number <= *last; number++) {
            numbers.push_back(fmt::format("{:0{}}", number, from.size()));
        }
    }
    return numbers;
}

std::string format_ranks(std::span<const int> ranks)
{
    return (ranks.size() == 1 ? "rank " : "ranks ") + fold_numbers(ranks);
}

} // namespace moor

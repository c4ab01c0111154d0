#include "util/strings.hpp"

#include "util/parse_values.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor {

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

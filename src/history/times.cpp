#include "history/times.hpp"

#include "util/parse_values.hpp"

#include <algorithm>
#include <array>
#include <ctime>

namespace moor::history {
namespace {

std::optional<std::uint64_t> parse_age(std::string_view text, std::uint64_t now)
{
    constexpr std::pair<char, std::uint64_t> units[] = {
        {'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86'400}, {'w', 604'800}};
    for (const auto& [letter, length] : units) {
        const std::int64_t count =
            text.ends_with(letter) ? parse_integer(text.substr(0, text.size() - 1)).value_or(-1) : -1;
        if (count >= 0) {
            return static_cast<std::uint64_t>(count) > now / length ? 0 : now - count * length;
        }
    }
    return std::nullopt;
}

std::optional<std::uint64_t> parse_date(const std::string& text)
{
    for (const char* format :
         {"%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S"}) {
        std::tm parts = {};
        parts.tm_isdst = -1;
        if (strptime(text.c_str(), format, &parts) == text.c_str() + text.size()) {
            const int month = parts.tm_mon;
            const std::time_t time = std::mktime(&parts);
            const bool exists = parts.tm_mon == month; // mktime takes February 30 for a day in March
            return exists && parts.tm_year >= 70 ? std::optional(std::max<std::time_t>(time, 0))
                                                 : std::nullopt;
        }
    }
    return std::nullopt;
}

} // namespace

std::optional<std::uint64_t> parse_time(std::string_view text, std::uint64_t now)
{
    const std::optional<std::uint64_t> time = parse_age(trim(text), now);
    return time ? time : parse_date(std::string(trim(text)));
}

std::string format_time(std::uint64_t time)
{
    const auto since_epoch = static_cast<std::time_t>(time);
    std::tm parts = {};
    localtime_r(&since_epoch, &parts);
    std::array<char, 32> text = {};
    return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M", &parts)};
}

} // namespace moor::history

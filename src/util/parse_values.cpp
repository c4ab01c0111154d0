#include "util/parse_values.hpp"

#include <charconv>

namespace moor {

std::string_view trim(std::string_view text)
{
    constexpr std::string_view space = " \t\r\n";
    const auto first = text.find_first_not_of(space);
    if (first == std::string_view::npos) {
        return {};
    }
    return text.substr(first, text.find_last_not_of(space) - first + 1);
}

std::string lowercase(std::string_view text)
{
    std::string result(text);
    for (char& letter : result) {
        if (letter >= 'A' && letter <= 'Z') { // not std::tolower, which follows the program's locale
            letter += 'a' - 'A';
        }
    }
    return result;
}

std::optional<std::int64_t> parse_integer(std::string_view text)
{
    text = trim(text);
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc() || end != text.end()) {
        return std::nullopt;
    }
    return value;
}

std::optional<bool> parse_flag(std::string_view text)
{
    const std::string word = lowercase(trim(text));
    if (word == "yes" || word == "on" || word == "true" || word == "1") {
        return true;
    }
    if (word == "no" || word == "off" || word == "false" || word == "0") {
        return false;
    }
    return std::nullopt;
}

} // namespace moor

#include "util/unicode.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

namespace moor {
namespace {

struct Character {
    std::string_view bytes;
    std::optional<unsigned> code; // none for a byte that is not UTF-8
};

struct Substitute {
    unsigned first;
    unsigned last;
    std::string_view plain;
};

constexpr Substitute substitutes[] = {
    {'\t', '\r', " "},      {0x00a0, 0x00a0, " "},  {0x00ab, 0x00ab, "\""}, {0x00ad, 0x00ad, ""},
    {0x00bb, 0x00bb, "\""}, {0x02c6, 0x02c6, "^"},  {0x061c, 0x061c, ""},   {0x2000, 0x200a, " "},
    {0x200b, 0x200f, ""},   {0x2010, 0x2015, "-"},  {0x2018, 0x201b, "'"},  {0x201c, 0x201f, "\""},
    {0x2028, 0x202e, ""},   {0x202f, 0x202f, " "},  {0x2039, 0x203a, "'"},  {0x205f, 0x205f, " "},
    {0x2060, 0x2069, ""},   {0x2212, 0x2212, "-"},  {0x2217, 0x2217, "*"},  {0x3000, 0x3000, " "},
    {0x3001, 0x3001, ","},  {0x300c, 0x300f, "\""}, {0xfeff, 0xfeff, ""},
};

// Decodes UTF-8 by hand, because mbrtoc32 depends on the program's locale.
Character first_character(std::string_view text)
{
    constexpr unsigned least_for_length[] = {0, 0, 0x80, 0x800, 0x10000};
    const auto lead = static_cast<unsigned char>(text.front());
    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length == 0) {
        return {text.substr(0, 1), lead};
    }
    bool is_valid = length >= 2 && length <= std::min<std::size_t>(4, text.size());
    unsigned code = lead & (0xffU >> length);
    for (std::size_t index = 1; is_valid && index < length; index++) {
        is_valid = (text[index] & 0xc0) == 0x80;
        code = code << 6 | (text[index] & 0x3f);
    }
    if (!is_valid || code < least_for_length[length] || code > 0x10ffff ||
        (code >= 0xd800 && code < 0xe000)) {
        return {text.substr(0, 1), std::nullopt};
    }
    return {text.substr(0, length), code};
}

std::vector<Character> characters_of(std::string_view text)
{
    std::vector<Character> characters;
    while (!text.empty()) {
        text.remove_prefix(characters.emplace_back(first_character(text)).bytes.size());
    }
    return characters;
}

std::string plain_form(const Character& character)
{
    const unsigned code = character.code.value_or(0);
    if (code >= 0xff01 && code <= 0xff5e) { // the full-width forms, in ASCII's order
        return {static_cast<char>(code - 0xff01 + '!')};
    }
    const auto* found = std::ranges::find_if(
        substitutes, [&](const Substitute& range) { return code >= range.first && code <= range.last; });
    return std::string(found != std::end(substitutes) ? found->plain : character.bytes);
}

std::string_view trim_blanks(std::string_view text)
{
    const char* start = nullptr;
    const char* end = nullptr;
    for (const Character& character : characters_of(text)) {
        if (const std::string plain = plain_form(character); !plain.empty() && plain != " ") {
            start = start != nullptr ? start : character.bytes.data();
            end = character.bytes.data() + character.bytes.size();
        }
    }
    return {start, end};
}

std::string shown_form(const Character& character)
{
    const unsigned code = character.code.value_or(0);
    if (code == '\n' || code == '\r' || code == '\t') {
        return code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    }
    if (code < ' ' || code == 0x7f) {
        return fmt::format("\\x{:02x}", static_cast<unsigned char>(character.bytes.front()));
    }
    if ((code >= 0x80 && code <= 0xa0) || plain_form(character).empty()) {
        return fmt::format("\\u{:04x}", code);
    }
    return std::string(character.bytes);
}

} // namespace

std::string plain_punctuation(std::string_view text)
{
    std::string plain;
    for (const Character& character : characters_of(text)) {
        plain += plain_form(character);
    }
    return plain;
}

std::string_view unquote(std::string_view text)
{
    text = trim_blanks(text);
    const std::string plain = plain_punctuation(text);
    if (plain.size() < 2 || (plain[0] != '"' && plain[0] != '\'') ||
        plain.find(plain[0], 1) != plain.size() - 1) {
        return text;
    }
    const std::vector<Character> characters = characters_of(text);
    text.remove_prefix(characters.front().bytes.size());
    text.remove_suffix(characters.back().bytes.size());
    return trim_blanks(text);
}

std::string first_unusual_character(std::string_view text)
{
    for (const auto& [bytes, code] : characters_of(text)) {
        if (!code) {
            return fmt::format("the byte {:#x}", static_cast<unsigned char>(bytes.front()));
        }
        if (*code < ' ' || *code > '~') {
            return fmt::format("the character U+{:04X}", *code);
        }
    }
    return "";
}

std::string printable(std::string_view text)
{
    std::string shown;
    while (!text.empty()) {
        const Character character = first_character(text);
        shown += shown_form(character);
        text.remove_prefix(character.bytes.size());
    }
    return shown;
}

std::string printable_message(std::string_view text)
{
    std::string shown;
    for (std::size_t end = 0; (end = text.find("\n  ")) != std::string_view::npos;) {
        shown += printable(text.substr(0, end)) + '\n';
        text.remove_prefix(end + 1);
    }
    return shown + printable(text);
}

} // namespace moor

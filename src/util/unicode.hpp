// Cleans up text from users, which may hold any bytes: undoes what word processors put in, and escapes the
// rest for display.
#pragma once

#include <string>
#include <string_view>

namespace moor {

// Turns typographic and full-width quotes, spaces and punctuation into ASCII's, and tabs and line ends into
// spaces. Drops characters that have no width. Keeps everything else.
std::string plain_punctuation(std::string_view text);

// Strips ASCII or typographic spaces from both ends, and then one pair of quotes. The rest is unchanged.
std::string_view unquote(std::string_view text);

// Names the first character that is not printable ASCII, as "the character U+0456". Empty if there is none.
std::string first_unusual_character(std::string_view text);

// Writes control characters, invisible ones and bytes that are not UTF-8 as \n, \x1b or \u200b.
std::string printable(std::string_view text);

// Like `printable`, but keeps a line break that two spaces follow, as in a message of several lines.
std::string printable_message(std::string_view text);

} // namespace moor

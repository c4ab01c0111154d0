// Text from users, which may hold any bytes: what word processors put into it, and how to show it safely.
#pragma once

#include <string>
#include <string_view>

namespace moor {

// Turns typographic and full-width quotes, spaces and punctuation into ASCII's, and tabs and line ends into
// spaces. Drops characters that have no width. Keeps everything else.
std::string plain_punctuation(std::string_view text);

// Removes such spaces from both ends, and then one pair of such quotes. The rest stays as it is.
std::string_view unquote(std::string_view text);

// Names the first character that is not printable ASCII, as "the character U+0456". Empty if there is none.
std::string first_unusual_character(std::string_view text);

// Writes control characters, invisible ones and bytes that are not UTF-8 as \n, \x1b or \u200b.
std::string printable(std::string_view text);

// The same, except for the line breaks within a message, which two spaces follow.
std::string printable_message(std::string_view text);

} // namespace moor

#include "util/unicode.hpp"

#include "testsuite/unit/unit.hpp"

using namespace moor;

TEST(text_in_any_script_is_shown_as_it_is)
{
    EXPECT(printable("halo \\ größe 通信 😀") == "halo \\ größe 通信 😀");
}

TEST(control_characters_and_invisible_ones_are_shown_as_escapes)
{
    EXPECT(printable(std::string("\0\t\n\r\x1b\x7f", 6)) == "\\x00\\t\\n\\r\\x1b\\x7f");
    EXPECT(printable("\xc2\x9b\u00a0\u200b\u2028\ufeff") == "\\u009b\\u00a0\\u200b\\u2028\\ufeff");
}

TEST(overlong_truncated_and_surrogate_sequences_are_shown_as_bytes)
{
    EXPECT(printable("\xc0\x9b") == "\\xc0\\x9b");
    EXPECT(printable("\xe2\x80!\xe2") == "\\xe2\\x80!\\xe2");
    EXPECT(printable("\xed\xa0\x80") == "\\xed\\xa0\\x80");
    EXPECT(printable("\xf4\x90\x80\x80\xff") == "\\xf4\\x90\\x80\\x80\\xff");
}

TEST(a_message_keeps_only_the_line_breaks_that_continue_it)
{
    EXPECT(printable_message("a\nmoor: b\n  try: c") == "a\\nmoor: b\n  try: c");
}

TEST(unquoting_leaves_the_inside_of_a_value_alone)
{
    EXPECT(unquote("\ufeff “/data/a\u00a0–b”\u00a0\r") == "/data/a\u00a0–b");
    EXPECT(unquote("'a','b'") == "'a','b'");
    EXPECT(unquote("\"") == "\"");
    EXPECT(unquote(" '' ").empty() && unquote("").empty());
}

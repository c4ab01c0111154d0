#include "cmd/moorctl_options.hpp"

#include "util/error.hpp"
#include "util/spelling.hpp"

namespace moor::cmd {
namespace {

[[noreturn]] void refuse_word(std::string_view command, const option* table, std::string_view typed)
{
    std::vector<std::string> names;
    for (const option* known = table; known->name != nullptr; known++) {
        names.push_back(fmt::format("--{}", known->name));
    }
    const std::string meant = closest_match(typed.substr(0, typed.find('=')), names);
    fail("moorctl {} does not take {}\n  try: {}", command, typed,
         meant.empty() ? fmt::format("moorctl {} --help", command) : meant);
}

} // namespace

int read_leading_options(int count, char** words, const option* table,
                         const std::function<void(int code)>& take, std::string_view short_options)
{
    const std::string letters = fmt::format("+:h{}", short_options);
    for (int code = 0, word = 1; (code = getopt_long(count, words, letters.c_str(), table, nullptr)) != -1;
         word = optind) {
        if (code == ':') {
            fail("{} needs a value", words[word]);
        }
        if (code == '?') {
            refuse_word(words[0], table, words[word]);
        }
        take(code);
    }
    return optind;
}

void read_options(int count, char** words, const option* table, const std::function<void(int code)>& take,
                  std::string_view short_options)
{
    if (read_leading_options(count, words, table, take, short_options) < count) {
        refuse_word(words[0], table, words[optind]);
    }
}

} // namespace moor::cmd

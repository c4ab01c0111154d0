#include "hosts/text_file.hpp"

#include "os/descriptor.hpp"
#include "util/error.hpp"
#include "util/ids.hpp"

#include <fcntl.h>

namespace moor::hosts {

std::string read_text_file(const std::string& path)
{
    constexpr std::size_t largest = 64 * MiB;
    const os::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::string text;
    char part[64 * KiB];
    ssize_t size = -1;
    while (file && (size = read(file.get(), part, sizeof part)) > 0) {
        if (text.append(part, size).size() > largest) {
            fail("{} is beyond mpiexec's limit of {} MiB for a file", path, largest / MiB);
        }
    }
    if (size < 0) {
        fail_system("cannot read {}", path);
    }
    return text;
}

void for_each_line(std::string_view text, std::string_view name,
                   const std::function<void(std::string_view)>& action)
{
    if (text.find('\0') != std::string_view::npos) {
        fail("{} is not plain text\n  likely cause: it was saved as UTF-16\n  try: save it as UTF-8", name);
    }
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    for (int number = 1; !text.empty(); number++) {
        std::string_view line = text.substr(0, text.find_first_of("\r\n"));
        text.remove_prefix(line.size());
        text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
        while (line.starts_with(byte_order_mark)) { // on any line, since files may be concatenated
            line.remove_prefix(byte_order_mark.size());
        }
        try {
            action(line);
        } catch (const Error& error) {
            fail("{}:{}: {}", name, number, error.what());
        }
    }
}

std::vector<std::string> split_words(std::string_view line)
{
    std::vector<std::string> words;
    bool is_between = true;
    char quote = '\0';
    for (std::size_t index = 0; index < line.size() && !(is_between && line[index] == '#'); index++) {
        const char character = line[index];
        if (quote == '\0' && (character == ' ' || character == '\t')) {
            is_between = true;
            continue;
        }
        if (std::exchange(is_between, false)) {
            words.emplace_back();
        }
        const char next = index + 1 < line.size() ? line[index + 1] : '\0';
        const bool next_is_special = std::string_view("\"\\$`").find(next) != std::string_view::npos;
        if (character == '\\' && next != '\0' && (quote == '\0' || (quote == '"' && next_is_special))) {
            words.back() += line[++index];
        } else if (quote == '\0' ? character == '"' || character == '\'' : character == quote) {
            quote = quote == '\0' ? character : '\0';
        } else {
            words.back() += character;
        }
    }
    if (quote != '\0') {
        fail("a {} is not closed", quote);
    }
    return words;
}

} // namespace moor::hosts

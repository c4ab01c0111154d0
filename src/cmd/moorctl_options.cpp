#include "cmd/moorctl_options.hpp"

#include "util/error.hpp"
#include "util/spelling.hpp"

namespace moor::cmd {
namespace {

[[noreturn]] void reject_argument(std::string_view command, const option* table, std::string_view typed)
{
    std::vector<std::string> names;
    for (const option* known = table; known->name != nullptr; known++) {
        names.push_back(fmt::format("--{}", known->name));
    }
    const std::string suggestion = closest_match(typed.substr(0, typed.find('=')), names);
    fail("moorctl {} does not take {}\n  try: {}", command, typed,
         suggestion.empty() ? fmt::format("moorctl {} --help", command) : suggestion);
}

int read_with_getopt(int argc, char** argv, const option* table,
                     const std::function<void(int code)>& on_option, const std::string& optstring)
{
    for (int code = 0, index = 1; (code = getopt_long(argc, argv, optstring.c_str(), table, nullptr)) != -1;
         index = optind) {
        if (code == ':') {
            fail("{} needs a value", argv[index]);
        }
        if (code == '?') {
            reject_argument(argv[0], table, argv[index]);
        }
        on_option(code);
    }
    return optind;
}

} // namespace

int read_leading_options(int argc, char** argv, const option* table,
                         const std::function<void(int code)>& on_option, std::string_view short_options)
{
    return read_with_getopt(argc, argv, table, on_option, fmt::format("+:h{}", short_options));
}

std::vector<std::string> read_options_and_operands(int argc, char** argv, const option* table,
                                                   const std::function<void(int code)>& on_option)
{
    constexpr int operand_code = 1; // with a dash at the start of the option string
    std::vector<std::string> operands;
    const auto on_argument = [&](int code) {
        if (code == operand_code) {
            operands.emplace_back(optarg);
        } else {
            on_option(code);
        }
    };
    const int rest = read_with_getopt(argc, argv, table, on_argument, "-:h");
    operands.insert(operands.end(), argv + rest, argv + argc);
    return operands;
}

void read_options(int argc, char** argv, const option* table, const std::function<void(int code)>& on_option,
                  std::string_view short_options)
{
    if (read_leading_options(argc, argv, table, on_option, short_options) < argc) {
        reject_argument(argv[0], table, argv[optind]);
    }
}

void read_policy_option(int code, plan::PolicySources& sources)
{
    if (code == 'i') {
        sources.iface = optarg;
    } else if (code == 'p') {
        sources.provider = optarg;
    } else {
        sources.site.emplace_back(optarg);
    }
}

} // namespace moor::cmd

#include "cmd/mpiexec_options.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "plan/names.hpp"

#include <getopt.h>

namespace moor::cmd {
namespace {

// Far beyond what one machine can run, and short of what would bring it down before saying so.
constexpr Rank most_ranks = 16384;

enum OptionCode { ranks_code = 1, binding_code, help_code, version_code };

constexpr option known_options[] = {
    {"n", required_argument, nullptr, ranks_code},
    {"np", required_argument, nullptr, ranks_code},
    {"bind-to", required_argument, nullptr, binding_code},
    {"h", no_argument, nullptr, help_code},
    {"help", no_argument, nullptr, help_code},
    {"version", no_argument, nullptr, version_code},
    {},
};

Rank read_ranks(std::string_view text)
{
    const auto ranks = parse_integer(text);
    if (!ranks || *ranks < 1 || *ranks > most_ranks) {
        fail("the number of ranks must be from 1 to {}, not '{}'", most_ranks, text);
    }
    return static_cast<Rank>(*ranks);
}

boot::Binding read_binding(std::string_view text)
{
    const std::string word = lowercase(trim(text));
    if (word != "none" && word != "core") {
        fail("-bind-to takes none or core, not '{}'", text);
    }
    return {word == "none" ? boot::Binding::Mode::none : boot::Binding::Mode::fixed};
}

[[noreturn]] void refuse_option(std::string_view typed)
{
    std::vector<std::string> names;
    for (const option* known = known_options; known->name != nullptr; known++) {
        names.emplace_back(known->name);
    }
    const std::string meant = plan::suggest(typed.substr(typed.starts_with("--") ? 2 : 1), names);
    fail("mpiexec has no option {}\n  try: {}", typed, meant.empty() ? "mpiexec --help" : "-" + meant);
}

} // namespace

const char* const mpiexec_help = R"(Usage: mpiexec [OPTION]... PROGRAM [ARGUMENT]...
Runs PROGRAM as an MPI job on this machine.

  -n N, -np N      start N ranks (default 1)
  -bind-to core    bind each rank to one core
  -bind-to none    leave the ranks unbound
  -h, --help       show this and exit
  --version        show the version and exit

By default the ranks share the cores out evenly, and are unbound if there are too few.
Standard input goes to rank 0, and signals to every rank; a second Ctrl-C kills them.
The exit status is that of the first rank to fail. Each rank finds its number in
MOOR_RANK, and the number of ranks in MOOR_RANK_COUNT.
)";

MpiexecOptions read_mpiexec_options(int count, char** words)
{
    MpiexecOptions options;
    opterr = 0;
    for (int code = 0; (code = getopt_long_only(count, words, "+:", known_options, nullptr)) != -1;) {
        switch (code) {
        case ranks_code:
            options.ranks = read_ranks(optarg);
            break;
        case binding_code:
            options.command.binding = read_binding(optarg);
            break;
        case help_code:
            options.action = MpiexecOptions::Action::show_help;
            return options;
        case version_code:
            options.action = MpiexecOptions::Action::show_version;
            return options;
        case ':':
            fail("{} needs a value\n  try: mpiexec --help", words[optind - 1]);
        default:
            refuse_option(words[optind - 1]);
        }
    }
    options.command.programs = {{{words + optind, words + count}, options.ranks}};
    if (optind == count) {
        fail("mpiexec needs a program to run\n  try: mpiexec -n 2 ./a.out");
    }
    return options;
}

} // namespace moor::cmd

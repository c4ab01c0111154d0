#include "cmd/moorctl_doctor.hpp"

#include "cmd/moorctl_options.hpp"
#include "doctor/run.hpp"
#include "util/error.hpp"
#include "util/log.hpp"
#include "util/parse_values.hpp"

namespace moor::cmd {
namespace {

constexpr const char* doctor_help = R"(Usage: moorctl doctor [OPTION]...
       srun -N NODES moorctl doctor [OPTION]...
Checks limits, devices, providers, addresses, Slurm's configuration and the plugin. Under srun or
mpiexec it also compares the nodes, and measures latency, bandwidth and loss between them.

  --iface=LIST       examine these interfaces, as MOOR_IFACE selects them
  --provider=LIST    examine these providers, as MOOR_PROVIDER selects them
  --site=ARGUMENTS   the plugin's arguments, in place of those in plugstack.conf
  --rounds=N|all     how many partners each node has (7)
  --timeout=SECONDS  how long a partner may take to answer (3)
  --capture=FILE     also check the traffic of every MPI protocol, and save FILE for a bug report
  --json             print JSON
  --brief            print only the verdict, in one line
  -q, --quiet        show no progress
  -h, --help         show this and exit

The exit status is 0 if no node has a fault, 1 if one has, and 2 for any other trouble.
)";

constexpr option doctor_options[] = {
    {"iface", required_argument, nullptr, 'i'},
    {"provider", required_argument, nullptr, 'p'},
    {"site", required_argument, nullptr, 's'},
    {"rounds", required_argument, nullptr, 'r'},
    {"timeout", required_argument, nullptr, 't'},
    {"json", no_argument, nullptr, 'j'},
    {"brief", no_argument, nullptr, 'b'},
    {"quiet", no_argument, nullptr, 'q'},
    {"help", no_argument, nullptr, 'h'},
    {"capture", required_argument, nullptr, 'c'},
    {},
};

std::uint32_t positive_number(const char* name, std::string_view typed)
{
    constexpr std::int64_t maximum = 1'000'000;
    const std::int64_t number = parse_integer(typed).value_or(0);
    if (number < 1 || number > maximum) {
        fail("--{}={} is not a whole number from 1 to {}", name, typed, maximum);
    }
    return number;
}

} // namespace

int run_doctor(int argc, char** argv)
{
    doctor::Options options;
    auto* format = doctor::as_text;
    bool wants_help = false;
    const auto on_option = [&](int code) {
        switch (code) {
        case 'i':
        case 'p':
        case 's':
            read_policy_option(code, options.sources);
            break;
        case 'r':
            options.rounds = lowercase(optarg) == "all" ? UINT32_MAX : positive_number("rounds", optarg);
            break;
        case 't':
            options.timeout = std::chrono::seconds(positive_number("timeout", optarg));
            break;
        case 'c':
            options.capture = optarg;
            if (options.capture.empty()) {
                fail("--capture needs the name of a file");
            }
            break;
        case 'j':
            format = doctor::as_json;
            break;
        case 'b':
            format = doctor::as_line;
            [[fallthrough]];
        case 'q':
            options.shows_progress = false;
            break;
        default:
            wants_help = true;
        }
    };
    read_options(argc, argv, doctor_options, on_option, "q");
    if (wants_help) {
        fmt::print("{}", doctor_help);
        return 0;
    }
    const std::optional<doctor::Report> report = doctor::run(options);
    if (report) {
        fmt::print("{}\n", format(*report));
        if (!options.capture.empty() && options.shows_progress) {
            std::fflush(stdout);
            moor::report(fmt::format("doctor: saved {} on {}", options.capture, report->nodes[0].node));
        }
    }
    return !report || report->is_healthy() ? 0 : 1;
}

} // namespace moor::cmd

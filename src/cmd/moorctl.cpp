// moorctl: inspects nodes and jobs. Each command has a file of its own.
#include "cmd/moorctl_doctor.hpp"
#include "cmd/moorctl_explain.hpp"
#include "cmd/moorctl_history.hpp"
#include "cmd/moorctl_run.hpp"
#include "cmd/moorctl_settings.hpp"
#include "cmd/moorctl_status.hpp"
#include "doctor/fabric_dump.hpp"
#include "doctor/traffic.hpp"
#include "os/descriptor.hpp"
#include "util/error.hpp"
#include "util/log.hpp"
#include "util/parse_values.hpp"
#include "util/spelling.hpp"

#include <cstdio>
#include <string>
#include <vector>

using namespace moor;

namespace {

constexpr int error_status = 2;

struct Command {
    const char* name;
    const char* summary;
    int (*run)(int argc, char** argv); // argv[0] is the command's name
};

constexpr Command commands[] = {
    {"doctor", "check this node, or under srun or mpiexec, many and the network between them",
     cmd::run_doctor},
    {"explain", "show which network a job would take on this node, and why", cmd::run_explain},
    {"history", "rank cables, ports and nodes by the jobs that they hurt, from the system log",
     cmd::run_history},
    {"run", "run a program that was built for MPICH, Intel MPI or MVAPICH on Moor", cmd::run_program},
    {"settings", "list the MOOR_ variables, and their values here", cmd::run_settings},
    {"status", "show who waits for whom in a running job, and its traffic", cmd::run_status},
};

void show_help()
{
    fmt::print("Usage: moorctl COMMAND [OPTION]...\n\n");
    for (const Command& command : commands) {
        fmt::print("  {:12}{}\n", command.name, command.summary);
    }
    fmt::print("\n  -h, --help  show this and exit; after a command, show its options\n"
               "  --version   show the version and exit\n");
}

// moorctl runs itself with these, for work that may crash or hang. Returns false for any other name.
bool run_internal_command(std::string_view name, std::string_view argument)
{
    if (name == "fabric-dump") {
        doctor::print_fabric_dump();
    } else if (name == "traffic-rank") {
        doctor::run_traffic(parse_integer(argument).value_or(0));
    } else {
        return false;
    }
    return true;
}

int dispatch(int argc, char** argv)
{
    if (argc < 2) {
        fail("moorctl needs a command\n  try: moorctl --help");
    }
    const std::string_view typed = argv[1];
    if (typed == "--help" || typed == "-h") {
        show_help();
        return 0;
    }
    if (typed == "--version") {
        fmt::print("moorctl (Moor MPI) {}\n", PACKAGE_VERSION);
        return 0;
    }
    if (run_internal_command(typed, argc > 2 ? argv[2] : "")) {
        return 0;
    }
    std::vector<std::string> names;
    for (const Command& command : commands) {
        if (typed == command.name) {
            return command.run(argc - 1, argv + 1);
        }
        names.emplace_back(command.name);
    }
    const std::string suggestion = closest_match(typed, names);
    fail("moorctl has no command {}\n  try: moorctl {}", typed, suggestion.empty() ? "--help" : suggestion);
}

} // namespace

int main(int argc, char** argv)
{
    os::reserve_standard_streams();
    try {
        const int status = dispatch(argc, argv);
        if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
            fail_system("cannot write the output");
        }
        return status;
    } catch (const std::exception& error) {
        report(error.what());
        return error_status;
    }
}

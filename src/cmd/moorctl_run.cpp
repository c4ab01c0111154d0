#include "cmd/moorctl_run.hpp"

#include "agent/library_redirect.hpp"
#include "cmd/moorctl_options.hpp"
#include "os/process.hpp"
#include "src/rpc/installation.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <filesystem>

namespace moor::cmd {
namespace {

constexpr const char* run_help = R"(Usage: moorctl run [OPTION]... PROGRAM [ARGUMENT]...
       srun moorctl run PROGRAM [ARGUMENT]...
Runs a program that was built for MPICH, Intel MPI, MVAPICH or the standard ABI on Moor, whatever its
run path says. That also holds for the programs that it starts, and for the modules that it loads.

  --abi=mpich|standard  the binary interface, for a script or an interpreter that loads MPI later (mpich)
  -h, --help            show this and exit

The exit status is the program's, or 2 if it cannot be run.
)";

constexpr option run_options[] = {
    {"abi", required_argument, nullptr, 'a'},
    {"help", no_argument, nullptr, 'h'},
    {},
};

// The shared libraries that a program needs, directly or not. A script has none.
class Dependencies {
public:
    explicit Dependencies(const char* program)
    {
        os::Pipe output = os::open_pipe();
        if (!output.reader) {
            fail_system("cannot examine {}", program);
        }
        os::HelperProgram ldd = {{"/bin/sh", "-c", R"sh(exec ldd -- "$(command -v -- "$0")")sh", program},
                                 os::own_environment(),
                                 {-1, output.writer.get(), -1}};
        os::unset_variable(ldd.environment, "LD_PRELOAD");
        const pid_t child = os::start_child(ldd);
        output.writer = {};
        char part[4096];
        for (ssize_t size = 0; (size = read(output.reader.get(), part, sizeof part)) > 0;) {
            listing_.append(part, size);
        }
        waitpid(child, nullptr, 0);
    }

    // Whether a library's name starts with one of these. ldd puts a tab before each name.
    bool has(std::initializer_list<std::string_view> prefixes) const
    {
        return std::any_of(prefixes.begin(), prefixes.end(), [&](std::string_view prefix) {
            return listing_.find(fmt::format("\t{}", prefix)) != std::string::npos;
        });
    }

private:
    std::string listing_;
};

std::filesystem::path library_folder()
{
    const auto commands = std::filesystem::canonical("/proc/self/exe").parent_path();
    return (commands / from_commands_to_libraries).lexically_normal();
}

void refuse_open_mpi(const char* program, const Dependencies& needs, const std::filesystem::path& folder)
{
    // Open MPI 1.10 named its library as MPICH does, so the libraries behind it count too.
    if (needs.has({"libmpi.so.40", "libmpi.so.20", "libmpi.so.1 ", "libmpi_mpifh.", "libopen-pal."})) {
        fail("{} was built for Open MPI, whose binary interface Moor does not have\n"
             "  try: recompile it with Moor's mpicc, mpicxx or mpifort, which link the libraries in {}",
             program, folder.string());
    }
}

void check_libraries(const char* program, const Dependencies& needs, const agent::MpiLibraries& moor)
{
    if (!moor.can_be_preloaded()) {
        fail("libraries cannot be preloaded from {}, because the name has a space or a colon\n"
             "  try: move Moor's installation",
             moor.folder.string());
    }
    const bool lacks_fortran = !moor.has_fortran() && needs.has({"libmpifort.", "libmpichfort."});
    if (lacks_fortran || !std::filesystem::exists(moor.main())) {
        fail("{} needs {}, and this installation of Moor has none for its binary interface\n"
             "  try: build Moor with a Fortran compiler, and without configure's --disable- options",
             program, (lacks_fortran ? moor.fortran() : moor.main()).filename().string());
    }
}

} // namespace

int run_program(int argc, char** argv)
{
    std::string abi = "mpich";
    bool wants_help = false;
    const int first = read_leading_options(argc, argv, run_options, [&](int code) {
        if (code == 'a') {
            abi = lowercase(trim(optarg));
        } else {
            wants_help = true;
        }
    });
    if (wants_help) {
        fmt::print("{}", run_help);
        return 0;
    }
    if (abi != "mpich" && abi != "standard") {
        fail("--abi={} names no binary interface\n  try: --abi=mpich or --abi=standard", abi);
    }
    const char* program = argv[first];
    if (program == nullptr) {
        fail("moorctl run needs a program\n  try: moorctl run --help");
    }

    const std::filesystem::path folder = library_folder();
    const Dependencies needs(program);
    const bool is_standard = needs.has({"libmpi_abi."}) || (abi == "standard" && !needs.has({"libmpi"}));
    if (!is_standard) {
        refuse_open_mpi(program, needs, folder);
    }
    const agent::MpiLibraries moor = {folder, is_standard};
    check_libraries(program, needs, moor);
    os::Environment environment = os::own_environment();
    os::set_variables(environment, {moor.preload(environment), moor.library_path(environment)});
    execvpe(program, argv + first, os::to_c_strings(environment).data());
    fail_system("cannot run {}", program);
}

} // namespace moor::cmd

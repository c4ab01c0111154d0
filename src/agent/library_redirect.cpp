#include "agent/library_redirect.hpp"

#include "agent/elf_program.hpp"
#include "rpc/daemons.hpp"
#include "src/rpc/installation.hpp"
#include "util/strings.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace moor::agent {
namespace {

using Path = std::filesystem::path;
using Names = std::vector<std::string>;

Names list_in(const os::Environment& environment, std::string_view name)
{
    return split(os::get_variable(environment, name).value_or(""), ":");
}

bool is_file(const Path& path)
{
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored);
}

// Searches in the same order as the task launcher. Returns an empty path if there is no such program.
Path find_program(const std::string& name, const Path& working_folder, const os::Environment& environment)
{
    Names folders = name.find('/') == std::string::npos ? list_in(environment, "PATH") : Names();
    folders.emplace_back(".");
    for (const std::string& folder : folders) {
        if (Path path = working_folder / folder / name; is_file(path) && access(path.c_str(), X_OK) == 0) {
            return path;
        }
    }
    return is_file(name) ? name : "";
}

// The interpreter in a line such as "#!/opt/conda/bin/python -u" or "#!/usr/bin/env -S python -u". Empty if
// the program is not a script.
std::string interpreter_of(const Path& program)
{
    char line[256] = {};
    std::ifstream(program).get(line, sizeof line);
    if (!std::string_view(line).starts_with("#!")) {
        return "";
    }
    for (const std::string& field : split(line + 2, " \t")) {
        if (!field.ends_with("/env") && !field.starts_with('-') && field.find('=') == std::string::npos) {
            return field;
        }
    }
    return "";
}

enum class Owner { nobody, moor, other };

// Which MPI owns the first of the `folders` that holds one of the `libraries`.
Owner owner_in(const Names& folders, const Names& libraries)
{
    for (const Path folder : folders) {
        if (std::ranges::any_of(libraries, [&](const std::string& name) { return is_file(folder / name); })) {
            return is_file(folder / from_libraries_to_agent) ? Owner::moor : Owner::other;
        }
    }
    return Owner::nobody;
}

} // namespace

std::string MpiLibraries::library_path(const os::Environment& environment) const
{
    const std::string others = os::get_variable(environment, "LD_LIBRARY_PATH").value_or("");
    return "LD_LIBRARY_PATH=" + folder.string() + (others.empty() ? "" : ":") + others;
}

// The loader satisfies any later request for a preloaded library's soname with that library, and resolves
// symbols there first. A profiler that the user has preloaded must stay ahead of Moor.
std::string MpiLibraries::preload(const os::Environment& environment) const
{
    Names libraries = list_in(environment, "LD_PRELOAD");
    add_once(libraries, main());
    add_once(libraries, has_fortran() ? fortran() : "");
    return "LD_PRELOAD=" + join(libraries, ":");
}

// A run path that leads to an MPI library counts even if the program does not link MPI itself: it may be an
// interpreter, or need MPI through another library. Preloading is the last resort, because the program's
// children inherit it.
os::Environment redirect_to_moor(const rpc::Program& program, const os::Environment& environment,
                                 const std::filesystem::path& folder)
{
    Path path = find_program(program.arguments.front(), program.folder, environment);
    if (const std::string interpreter = interpreter_of(path); !interpreter.empty()) {
        path = find_program(interpreter, program.folder, environment);
    }
    const ElfProgram elf = ElfProgram::read(path);
    const auto needs = [&](const std::string& name) { return std::ranges::count(elf.libraries, name) > 0; };
    const MpiLibraries moor = {folder, needs("libmpi_abi.so.1")};
    const Names names =
        moor.is_standard ? Names{"libmpi_abi.so.1"}
                         : Names{"libmpi.so.12", "libmpich.so.12", "libmpifort.so.12", "libmpichfort.so.12"};

    const Owner in_run_path = owner_in(elf.run_path, names);
    const bool is_open_mpi = needs("libmpi.so.40"); // its folder may hold MPICH too
    if ((in_run_path != Owner::other && std::ranges::none_of(names, needs)) || is_open_mpi ||
        !is_file(moor.main()) || !moor.can_be_preloaded()) {
        return {};
    }
    if (elf.has_rpath && in_run_path != Owner::nobody) {
        return in_run_path == Owner::moor
                   ? os::Environment()
                   : os::Environment{moor.preload(environment), moor.library_path(environment)};
    }
    const Owner in_library_path = owner_in(list_in(environment, "LD_LIBRARY_PATH"), names);
    const Owner first = in_library_path != Owner::nobody ? in_library_path : in_run_path;
    return first == Owner::moor ? os::Environment() : os::Environment{moor.library_path(environment)};
}

std::filesystem::path agents_library_folder()
{
    const Path mpiexec =
        Path(rpc::agent_program(rpc::CallerLocation::agent)).parent_path() / from_agent_to_mpiexec;
    return (mpiexec.parent_path() / from_commands_to_libraries).lexically_normal();
}

} // namespace moor::agent

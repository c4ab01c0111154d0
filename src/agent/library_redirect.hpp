// Makes a program that was built for another MPI library, with one of Moor's binary interfaces, load Moor's.
#pragma once

#include "rpc/step_config.hpp"

#include <filesystem>

namespace moor::agent {

// Moor's libraries for one binary interface.
struct MpiLibraries {
    std::filesystem::path folder;
    bool is_standard = false; // or else it is MPICH's interface

    std::filesystem::path main() const { return folder / (is_standard ? "libmpi_abi.so.1" : "libmpi.so.12"); }
    std::filesystem::path fortran() const { return folder / "libmpifort.so.12"; }
    bool has_fortran() const { return !is_standard && std::filesystem::exists(fortran()); }
    bool can_be_preloaded() const { return folder.string().find_first_of(" :") == std::string::npos; }

    // Each gives a NAME=VALUE entry to set on top of `environment`. Only preloading outranks every run path.
    std::string library_path(const os::Environment& environment) const;
    std::string preload(const os::Environment& environment) const;
};

// The entries that a task needs, to get the libraries in `folder` in place of another MPI's. It looks at the
// program, or at a script's interpreter, and gives none for one that shows no sign of another MPI.
os::Environment redirect_to_moor(const rpc::Program& program, const os::Environment& environment,
                                 const std::filesystem::path& folder);

// Of the installation that moor-agent runs from.
std::filesystem::path agents_library_folder();

} // namespace moor::agent

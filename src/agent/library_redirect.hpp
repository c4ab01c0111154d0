// Makes a program that was built for another MPI library, with one of Moor's binary interfaces, load Moor's.
#pragma once

#include "rpc/step_config.hpp"

#include <filesystem>

namespace moor::agent {

// Moor's libraries for one binary interface.
struct MpiLibraries {
    std::filesystem::path folder;
    bool is_standard = false; // the standard ABI; otherwise MPICH's

    std::filesystem::path main() const { return folder / (is_standard ? "libmpi_abi.so.1" : "libmpi.so.12"); }
    std::filesystem::path fortran() const { return folder / "libmpifort.so.12"; }
    bool has_fortran() const { return !is_standard && std::filesystem::exists(fortran()); }
    bool can_be_preloaded() const { return folder.string().find_first_of(" :") == std::string::npos; }

    // Each returns a NAME=VALUE entry to set on top of `environment`. Only preloading overrides every run
    // path.
    std::string library_path(const os::Environment& environment) const;
    std::string preload(const os::Environment& environment) const;
};

// The variables that make a task load the libraries in `folder` instead of another MPI's. It examines the
// program, or a script's interpreter, and returns nothing if that shows no sign of another MPI.
os::Environment redirect_to_moor(const rpc::Program& program, const os::Environment& environment,
                                 const std::filesystem::path& folder);

// The library folder of the installation that moor-agent runs from.
std::filesystem::path agents_library_folder();

} // namespace moor::agent

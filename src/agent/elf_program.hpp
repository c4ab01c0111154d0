// Reads the needed libraries and the run path from a program's ELF file. It runs nothing, so it takes
// microseconds.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace moor::agent {

struct ElfProgram {
    std::vector<std::string> libraries; // DT_NEEDED: direct dependencies only
    std::vector<std::string> run_path;  // with $ORIGIN expanded
    bool has_rpath = false; // the run path is a DT_RPATH, which is searched before LD_LIBRARY_PATH

    // Empty for a file that is unreadable, damaged, linked statically or not a 64-bit program.
    static ElfProgram read(const std::filesystem::path& path);
};

} // namespace moor::agent

// What a program's file asks of the loader. Nothing is run to find out, so it takes microseconds.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace moor::agent {

struct ElfProgram {
    std::vector<std::string> libraries; // that it names itself
    std::vector<std::string> run_path;  // with $ORIGIN filled in
    bool outranks_library_path = false; // the run path is a DT_RPATH, which comes before LD_LIBRARY_PATH

    // Empty for a file that is unreadable, damaged, linked statically or not a 64-bit program.
    static ElfProgram read(const std::filesystem::path& path);
};

} // namespace moor::agent

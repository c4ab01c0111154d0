// libfabric's own description of a node's providers, in full, for people to read.
#pragma once

#include "doctor/watched_child.hpp"
#include "os/environment.hpp"

namespace moor::doctor {

struct FabricDump {
    // What fi_getinfo returns for Moor's hints, and for none. An entry has a line for each of its structs.
    std::vector<std::vector<std::string>> for_moor = {};
    std::vector<std::vector<std::string>> without_hints = {};
    ChildOutput output = {}; // with libfabric's warnings

    void fields(auto& visit)
    {
        visit("for_moor", for_moor);
        visit("without_hints", without_hints);
        visit("output", output);
    }
};

// Asks a child process, which must call `print_fabric_dump` for the argument "fabric-dump".
FabricDump dump_fabric(os::Environment environment, Duration patience);

void print_fabric_dump();

} // namespace moor::doctor

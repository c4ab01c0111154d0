// How the ranks of a new window learn of one another's parts, and map those on their own node.
#pragma once

#include "comm/comm.hpp"
#include "os/mapping.hpp"
#include "rma/locks.hpp"

namespace moor::rma {

enum class Flavour { created, allocated, dynamic, shared };

// This rank's arguments.
struct WindowArgs {
    Flavour flavour;
    void* base = nullptr; // unless the memory is to be allocated
    Bytes size = 0;
    Bytes disp_unit = 1;
    Bytes alignment = 1;
    bool allows_gaps = false; // between the parts of a shared window
};

// One rank's part of a window.
struct Segment {
    std::byte* base = nullptr; // as this rank maps it
    Bytes size = 0;
    Bytes disp_unit = 1;
    Control* locks = nullptr; // null unless this rank reaches the part directly
};

struct Foundation {
    os::Mapping memory;
    std::vector<Segment> parts;
};

// Collective. If it fails on one rank, it throws a Fault on all.
Foundation found_window(comm::Comm& team, const WindowArgs& wish);

// The runtime's barrier, waited for.
void meet(comm::Comm& team);

} // namespace moor::rma

// How the ranks of a new window learn of one another's parts, and map those on their own node.
#pragma once

#include "base/mapping.hpp"
#include "coll/team.hpp"
#include "rma/control.hpp"

namespace moor::rma {

enum class Flavour { created, allocated, dynamic, shared };

// This rank's arguments.
struct Wish {
    Flavour flavour;
    void* base = nullptr; // unless the memory is to be allocated
    Bytes size = 0;
    Bytes unit = 1;
    Bytes alignment = 1;
    bool allows_gaps = false; // between the parts of a shared window
};

// One rank's part of a window.
struct Part {
    std::byte* base = nullptr; // as this rank maps it
    Bytes size = 0;
    Bytes unit = 1;
    Control* control = nullptr; // null unless this rank reaches the part directly
};

struct Foundation {
    Mapping memory;
    std::vector<Part> parts;
};

// Collective. If it fails on one rank, it throws a Fault on all.
Foundation found_window(coll::Team& team, const Wish& wish);

// The runtime's barrier, waited for.
void meet(coll::Team& team);

} // namespace moor::rma

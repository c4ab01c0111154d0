// Window creation: the ranks exchange the sizes of their segments, and map those on their own node.
#pragma once

#include "comm/comm.hpp"
#include "os/mapping.hpp"
#include "rma/locks.hpp"

namespace moor::rma {

enum class Flavour { created, allocated, dynamic, shared };

// This rank's arguments to a window constructor.
struct WindowArgs {
    Flavour flavour;
    void* base = nullptr; // only for Flavour::created
    Bytes size = 0;
    Bytes disp_unit = 1;
    Bytes alignment = 1;
    bool allows_gaps = false; // between the segments of a shared window
};

// One rank's memory in a window.
struct Segment {
    std::byte* base = nullptr; // in this rank's address space
    Bytes size = 0;
    Bytes disp_unit = 1;
    SegmentLocks* locks = nullptr; // null unless this rank maps the segment
};

struct WindowMemory {
    os::Mapping memory;
    std::vector<Segment> segments;
};

// Collective. If it fails on one rank, it throws a Fault on all.
WindowMemory create_window(comm::Comm& comm, const WindowArgs& args);

// A blocking barrier.
void barrier(comm::Comm& comm);

} // namespace moor::rma

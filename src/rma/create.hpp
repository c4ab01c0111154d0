// Window creation: the ranks exchange the sizes of their segments, and map those on their own node.
#pragma once

#include "comm/comm.hpp"
#include "os/mapping.hpp"
#include "rma/locks.hpp"

#include <vector>

namespace moor::rma {

enum class Flavour { created, allocated, dynamic, shared };

// What goes by the NIC's atomic operations. Each value includes the one before.
enum class NicUse : std::uint8_t { none, locks, accumulates };

// This rank's arguments to a window constructor.
struct WindowArgs {
    Flavour flavour;
    void* base = nullptr; // only for Flavour::created
    Bytes size = 0;
    Bytes disp_unit = 1;
    Bytes alignment = 1;
    bool allows_gaps = false; // between the segments of a shared window

    // The most that the hints allow. Accumulates need `moor_nic_atomics=on`, since a repair can interrupt
    // them.
    NicUse nic_use = NicUse::locks;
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
    NicUse nic_use; // the least that any member allows and can do
};

// Whether this rank's memory may be exported for the NIC's own accesses. Device memory never is.
bool is_for_nic(const WindowArgs& args);

// Collective. If it fails on one rank, it throws a Fault on all.
WindowMemory create_window(comm::Comm& comm, const WindowArgs& args);

// A blocking allgather of `size` bytes from each rank.
void allgather_bytes(comm::Comm& comm, const void* own, void* all, Bytes size);

template <class T>
std::vector<T> allgather_values(comm::Comm& comm, const T& own)
{
    std::vector<T> all(comm.size());
    allgather_bytes(comm, &own, all.data(), sizeof own);
    return all;
}

// A blocking barrier.
void barrier(comm::Comm& comm);

} // namespace moor::rma

// How libmpifort copies an array section, which may be in device memory, to and from contiguous host memory.
#pragma once

#include <cstddef>

extern "C" {

struct MPII_Section_level {
    std::ptrdiff_t count;
    std::ptrdiff_t stride; // in bytes
};

struct MPII_Section {
    void* first;
    std::ptrdiff_t run;               // the bytes that lie together
    const MPII_Section_level* levels; // how the runs repeat, the fastest first
    std::size_t level_count;
};

enum MPII_Section_direction { MPII_SECTION_GATHER, MPII_SECTION_SCATTER };

// A request's hook already holds the library's lock, and must say so. If a GPU fails, the process ends.
[[gnu::visibility("default")]] void MPII_Section_copy(const MPII_Section* section, void* copy,
                                                      MPII_Section_direction direction, bool is_in_hook);

} // extern "C"

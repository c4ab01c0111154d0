// Where in the node's hardware topology this thread is bound. The first query loads hwloc.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace moor::mpi::hardware {

// In hwloc's spelling, from the largest to the smallest.
inline constexpr std::array levels = {"Machine", "Package", "Die",  "NUMANode", "L3Cache",
                                      "L2Cache", "L1Cache", "Core", "PU"};

// The index of the level's instance that holds all of the thread's CPUs, or one of the constants below.
using Place = int;
constexpr Place spread_out = -1;
constexpr Place absent = -2; // the node has no such level

std::array<Place, levels.size()> places();

// Reads "hwloc://Core", or any name that hwloc knows for a level, such as "core", "socket" or "numa".
std::optional<int> find_level(std::string_view name);

} // namespace moor::mpi::hardware

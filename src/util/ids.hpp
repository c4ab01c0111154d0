// The names of processes, nodes and sizes that every folder shares.
#pragma once

#include <cstddef>
#include <cstdint>

namespace moor {

// A position in a job or a group.
using Rank = std::int32_t;

// A size or a displacement. Signed, because displacements can be negative.
using Bytes = std::int64_t;

// A number of elements.
using Count = std::int64_t;

// Random, and the same in all ranks that were started together.
enum class JobId : std::uint64_t {};

// A node's position in its job.
enum class NodeId : std::uint32_t {};

// This process's own dense index for a process that it knows. It never goes on the wire.
// The ranks of its own job come first, so there it equals the rank.
enum class PeerId : std::uint32_t {};

// A process's name in every job.
struct ProcessName {
    JobId job;
    Rank rank;

    friend bool operator==(const ProcessName&, const ProcessName&) = default;
};

// The networks that one job can use.
constexpr std::size_t max_rails = 8;

constexpr Bytes KiB = 1024;
constexpr Bytes MiB = 1024 * KiB;

} // namespace moor

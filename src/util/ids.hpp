// The basic types for ranks, jobs, nodes and sizes, which every folder shares.
#pragma once

#include <cstddef>
#include <cstdint>

namespace moor {

// A process's index in a job or a group.
using Rank = std::int32_t;

// A size or a displacement. Signed, because displacements can be negative.
using Bytes = std::int64_t;

// A number of elements.
using Count = std::int64_t;

// Random, and the same in all ranks that were started together.
enum class JobId : std::uint64_t {};

// A node's index in its job.
enum class NodeId : std::uint32_t {};

// A dense index for a known process. It is local to this process, and never goes on the wire. The ranks of
// this process's own job come first, so for them it equals the rank.
enum class PeerId : std::uint32_t {};

// Identifies a process across jobs.
struct ProcessName {
    JobId job;
    Rank rank;

    friend bool operator==(const ProcessName&, const ProcessName&) = default;
};

// The most networks that one job can use.
constexpr std::size_t max_rails = 8;

constexpr Bytes KiB = 1024;
constexpr Bytes MiB = 1024 * KiB;

} // namespace moor

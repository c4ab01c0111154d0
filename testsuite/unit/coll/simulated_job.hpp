// A job on a simulated cluster whose ranks run collectives, and the test data that they use.
#pragma once

#include "coll/collectives.hpp"
#include "testsuite/unit/support/cluster.hpp"
#include "testsuite/unit/unit.hpp"

namespace moor::unit {

using Values = std::vector<std::uint64_t>;
using Placement = std::vector<int>; // each process's node

// A buffer of test values, either contiguous or with a gap after each value.
class TestBuffer {
public:
    TestBuffer(const Values& values, bool has_gaps);

    static const datatype::Layout& layout(bool has_gaps);

    std::byte* origin(Count index = 0) { return layout(has_gaps_).item(memory_.data(), index); }
    datatype::Buffer buffer(Count first, Count count)
    {
        return layout(has_gaps_).buffer(origin(first), count);
    }
    datatype::Buffer buffer() { return buffer(0, count_); }
    coll::Blocks blocks(Count count) { return {buffer(0, count), count * layout(has_gaps_).extent()}; }

    // Fails the test if a gap, or the memory after the last value, was written.
    Values values() const;

private:
    Count count_;
    bool has_gaps_;
    Values memory_;
};

class SimulatedJob {
public:
    struct Options {
        unsigned seed = 1;
        bool is_adverse = false;
        Rank first_group = 0; // if not 0, the size of an intercommunicator's first group
        bool is_reproducible = false;
    };

    SimulatedJob(const Placement& placement, const Options& options);

    Rank size() const { return cluster.size(); }

    // The processes of a process's local or remote group, by rank.
    std::vector<Rank> local(Rank process) const;
    std::vector<Rank> remote(Rank process) const;

    // The root argument that `process` passes. Empty if that is MPI_PROC_NULL.
    std::optional<Rank> root_for(Rank process, Rank root) const;

    using Body = std::function<coll::Task(Rank process, coll::Exchange&)>;

    // Runs `body` at every process, and returns which processes saw a mismatch. With `is_adverse`, the
    // processes start at random times.
    std::vector<bool> try_run(const Body& body);

    // Like `try_run`, but any mismatch fails the test.
    void run(const Body& body);

    Count pick(Count limit) { return static_cast<Count>(random_() % limit); }
    Values random_values(Count count);

    Cluster cluster;
    std::vector<comm::Comm> comms;

private:
    bool is_adverse_;
    std::mt19937_64 random_;
};

// Calls `check` with even and uneven placements, intra- and intercommunicators, and counts on both sides of
// every threshold.
void for_many_jobs(const std::function<void(SimulatedJob&, Count count)>& check);

// `ranks` processes, `per_node` consecutive ones to a node.
Placement in_blocks(Rank ranks, Rank per_node);

inline Values slice(const Values& values, Count first, Count count)
{
    return {values.begin() + first, values.begin() + first + count};
}

} // namespace moor::unit

// Ranks on a simulated cluster that run collectives together, and data for them to run on.
#pragma once

#include "coll/collectives.hpp"
#include "testsuite/unit/support/cluster.hpp"
#include "testsuite/unit/unit.hpp"

namespace moor::unit {

using Values = std::vector<std::uint64_t>;
using Placement = std::vector<int>; // each process's node

// Values in memory, either side by side or with a gap after each.
class Store {
public:
    Store(const Values& values, bool has_gaps);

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

class Party {
public:
    struct Options {
        unsigned seed = 1;
        bool is_stormy = false;
        Rank first_group = 0; // if not 0, so many processes are one group and the rest another
        bool is_reproducible = false;
    };

    Party(const Placement& placement, const Options& options);

    Rank size() const { return cluster.size(); }

    // The processes of a process's local or remote group, by rank.
    std::vector<Rank> local(Rank process) const;
    std::vector<Rank> remote(Rank process) const;

    // How `process` names that root. Nothing if it only stands by.
    std::optional<Rank> root_for(Rank process, Rank root) const;

    using Part = std::function<coll::Task(Rank process, coll::Exchange&)>;

    // Starts each process's part, at random moments if it is stormy, and gives which ones met a mismatch.
    std::vector<bool> attempt(const Part& part);

    // The same, and none may meet one.
    void run(const Part& part);

    Count pick(Count limit) { return static_cast<Count>(random_() % limit); }
    Values random_values(Count count);

    Cluster cluster;
    std::vector<comm::Comm> teams;

private:
    bool is_stormy_;
    std::mt19937_64 random_;
};

// Calls `check` with even and uneven nodes, one group and two, and counts on both sides of every threshold.
void for_many_parties(const std::function<void(Party&, Count count)>& check);

// `ranks` processes, `per_node` consecutive ones to a node.
Placement in_blocks(Rank ranks, Rank per_node);

inline Values slice(const Values& values, Count first, Count count)
{
    return {values.begin() + first, values.begin() + first + count};
}

} // namespace moor::unit

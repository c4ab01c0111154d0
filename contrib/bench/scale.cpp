// scale [RANKS]...: what each collective costs on the simulated network, with one rank on each node.
//
// Each count is shown beside its lower bound for any algorithm in which a rank sends one message at a time.
#include "testsuite/unit/coll/cost_meter.hpp"
#include "util/parse_values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

using namespace moor;
using namespace moor::unit;

namespace {

constexpr Bytes word = 8;
constexpr Bytes long_vector = 128 * KiB;

void show(const char* name, const Collective& collective, Rank ranks, Bytes size, Count blocks,
          Bytes least_bytes)
{
    const Cost cost = cost_of(in_blocks(ranks, 1), size / word, blocks, collective);
    fmt::print("{:16}{:7}{:9}{:8}{:7}{:9}{:11}{:11}\n", name, ranks, size, cost.rounds,
               std::bit_width(static_cast<unsigned>(ranks - 1)), cost.packets, cost.bytes, least_bytes);
}

void show_all(Rank ranks)
{
    const Bytes others = (ranks - 1) * word;
    show("barrier", collective::barrier, ranks, 0, 1, 0);
    show("broadcast", collective::broadcast, ranks, word, 1, word);
    show("reduce", collective::reduce, ranks, word, 1, word);
    show("allreduce", collective::allreduce, ranks, word, 1, word);
    show("scan", collective::scan, ranks, word, 1, word);
    show("gather", collective::gather, ranks, word, ranks, word);
    show("scatter", collective::scatter, ranks, word, ranks, others);
    show("allgather", collective::allgather, ranks, word, ranks, others);
    show("alltoall", collective::alltoall, ranks, word, ranks, others);
    show("reduce_scatter", collective::reduce_scatter, ranks, word, ranks, others);
    show("broadcast", collective::broadcast, ranks, long_vector, 1, long_vector);
    show("reduce", collective::reduce, ranks, long_vector, 1, long_vector);
    show("allreduce", collective::allreduce, ranks, long_vector, 1, 2 * long_vector * (ranks - 1) / ranks);
}

} // namespace

int main(int count, char** arguments)
try {
    std::vector<Rank> sizes = {16, 250, 4096};
    if (count > 1) {
        sizes.clear();
    }
    for (const char* text : std::span(arguments, count).subspan(1)) {
        const std::int64_t ranks = parse_integer(text).value_or(0);
        if (ranks < 4 || ranks > 8192) {
            fmt::print(stderr, "usage: scale [RANKS]..., each from 4 to 8192\n");
            return 2;
        }
        sizes.push_back(static_cast<Rank>(ranks));
    }
    fmt::print("{:16}{:>7}{:>9}{:>8}{:>7}{:>9}{:>11}{:>11}\n", "", "ranks", "size", "rounds", "least",
               "packets", "bytes sent", "least");
    std::ranges::for_each(sizes, show_all);
    return 0;
} catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
}

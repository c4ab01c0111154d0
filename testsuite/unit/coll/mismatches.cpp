// One rank passes a wrong count. Every rank must return, and each with a wrong result must see a mismatch.
#include "testsuite/unit/coll/simulated_job.hpp"

#include <algorithm>

using namespace moor;
using namespace moor::unit;

namespace {

struct WrongCount {
    SimulatedJob& job;
    Rank odd_rank;
    std::vector<Count> counts; // by process

    // One buffer for each process, filled with `blocks` times its count of ones.
    std::vector<TestBuffer> buffers(Count blocks) const
    {
        std::vector<TestBuffer> made;
        made.reserve(counts.size());
        for (const Count count : counts) {
            made.emplace_back(Values(count * blocks, 1), job.pick(2) == 0);
        }
        return made;
    }
};

void for_many_wrong_counts(const std::function<void(const WrongCount&)>& check, Count largest = 70'000)
{
    for (const Placement& placement : {in_blocks(2, 2), in_blocks(5, 1), in_blocks(7, 3)}) {
        SimulatedJob job(placement, {});
        const std::array<Count, 5> counts = {0, 2, 4096, 4100, largest};
        for (const Count usual : counts) {
            for (const Count odd : counts) {
                WrongCount wrong = {job, static_cast<Rank>(job.pick(job.size())),
                                    std::vector<Count>(job.size(), usual)};
                wrong.counts[wrong.odd_rank] = odd;
                if (odd != usual) {
                    check(wrong);
                }
            }
        }
    }
}

const coll::Reduction plain_sum(datatype::Operation::sum, layout_of(datatype::Element::uint64));

} // namespace

TEST(a_broadcast_with_a_wrong_count_fails_wherever_data_is_missing)
{
    for_many_wrong_counts([](const WrongCount& wrong) {
        const Rank root = (wrong.odd_rank + 1) % wrong.job.size();
        std::vector<TestBuffer> buffers = wrong.buffers(1);
        const Values data = wrong.job.random_values(wrong.counts[root]);
        buffers[root] = TestBuffer(data, true);
        const std::vector<bool> failed = wrong.job.try_run([&](Rank process, coll::Exchange& exchange) {
            return coll::broadcast(exchange, buffers[process].buffer(), root);
        });
        EXPECT(failed[wrong.odd_rank] && !failed[root]);
        for (Rank process = 0; process < wrong.job.size(); process++) {
            EXPECT(buffers[process].values() == data || failed[process]);
        }
    });
}

TEST(a_reduction_with_a_wrong_count_fails_wherever_a_result_is_wrong)
{
    for_many_wrong_counts([](const WrongCount& wrong) {
        for (const bool is_rooted : {true, false}) {
            std::vector<Values> values(wrong.job.size());
            const std::vector<bool> failed = wrong.job.try_run([&](Rank process, coll::Exchange& exchange) {
                values[process].assign(wrong.counts[process], 1);
                const coll::Operands operands = {values[process].data(), values[process].data(),
                                                 wrong.counts[process]};
                return is_rooted ? coll::reduce(exchange, operands, plain_sum, 1)
                                 : coll::allreduce(exchange, operands, plain_sum);
            });
            EXPECT(std::count(failed.begin(), failed.end(), true) > 0);
            for (Rank process = 0; process < wrong.job.size(); process++) {
                const bool has_result = wrong.counts[process] != 0 && (!is_rooted || process == 1);
                EXPECT(!has_result || failed[process] ||
                       values[process] == Values(wrong.counts[process], wrong.job.size()));
            }
        }
    });
}

TEST(an_alltoall_with_a_wrong_count_fails_everywhere_and_overruns_nothing)
{
    const auto check = [](const WrongCount& wrong) {
        const Rank size = wrong.job.size();
        std::vector<TestBuffer> buffers = wrong.buffers(2 * size);
        std::vector<coll::Blocks> blocks;
        std::vector<coll::Blocks> more;
        for (Rank process = 0; process < size; process++) {
            const Count count = wrong.counts[process];
            blocks.push_back(buffers[process].blocks(count));
            more.emplace_back(buffers[process].buffer(size * count, count),
                              buffers[process].origin(count) - buffers[process].origin());
        }
        for (const bool in_place : {false, true}) {
            const std::vector<bool> failed = wrong.job.try_run([&](Rank process, coll::Exchange& exchange) {
                return in_place ? coll::alltoall_in_place(exchange, more[process])
                                : coll::alltoall(exchange, blocks[process], more[process]);
            });
            EXPECT(failed == std::vector<bool>(size, true));
        }
        const Count count = wrong.counts[wrong.odd_rank];
        EXPECT(buffers[wrong.odd_rank].values() == Values(2 * size * count, 1));
    };
    for_many_wrong_counts(check, 5000);
}

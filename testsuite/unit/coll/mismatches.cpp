// One rank gives the wrong count. Every rank must return, and those with wrong results must know it.
#include "testsuite/unit/coll/simulated_job.hpp"

#include <algorithm>

using namespace moor;
using namespace moor::unit;

namespace {

struct Disagreement {
    Party& party;
    Rank culprit;
    std::vector<Count> counts; // by process

    // Each holds `blocks` times its count of ones.
    std::vector<Store> stores(Count blocks) const
    {
        std::vector<Store> made;
        made.reserve(counts.size());
        for (const Count count : counts) {
            made.emplace_back(Values(count * blocks, 1), party.pick(2) == 0);
        }
        return made;
    }
};

void for_many_disagreements(const std::function<void(const Disagreement&)>& check, Count largest = 70'000)
{
    for (const Placement& placement : {in_blocks(2, 2), in_blocks(5, 1), in_blocks(7, 3)}) {
        Party party(placement, {});
        const std::array<Count, 5> counts = {0, 2, 4096, 4100, largest};
        for (const Count usual : counts) {
            for (const Count odd : counts) {
                Disagreement disagreement = {party, static_cast<Rank>(party.pick(party.size())),
                                             std::vector<Count>(party.size(), usual)};
                disagreement.counts[disagreement.culprit] = odd;
                if (odd != usual) {
                    check(disagreement);
                }
            }
        }
    }
}

const coll::Reduction plain_sum(datatype::Operation::sum, layout_of(datatype::Element::uint64));

} // namespace

TEST(a_broadcast_with_a_wrong_count_fails_wherever_data_is_missing)
{
    for_many_disagreements([](const Disagreement& wrong) {
        const Rank root = (wrong.culprit + 1) % wrong.party.size();
        std::vector<Store> stores = wrong.stores(1);
        const Values data = wrong.party.random_values(wrong.counts[root]);
        stores[root] = Store(data, true);
        const std::vector<bool> failed = wrong.party.attempt([&](Rank process, coll::Exchange& exchange) {
            return coll::broadcast(exchange, stores[process].buffer(), root);
        });
        EXPECT(failed[wrong.culprit] && !failed[root]);
        for (Rank process = 0; process < wrong.party.size(); process++) {
            EXPECT(stores[process].values() == data || failed[process]);
        }
    });
}

TEST(a_reduction_with_a_wrong_count_fails_wherever_a_result_is_wrong)
{
    for_many_disagreements([](const Disagreement& wrong) {
        for (const bool is_rooted : {true, false}) {
            std::vector<Values> values(wrong.party.size());
            const std::vector<bool> failed = wrong.party.attempt([&](Rank process, coll::Exchange& exchange) {
                values[process].assign(wrong.counts[process], 1);
                const coll::Operands operands = {values[process].data(), values[process].data(),
                                                 wrong.counts[process]};
                return is_rooted ? coll::reduce(exchange, operands, plain_sum, 1)
                                 : coll::allreduce(exchange, operands, plain_sum);
            });
            EXPECT(std::count(failed.begin(), failed.end(), true) > 0);
            for (Rank process = 0; process < wrong.party.size(); process++) {
                const bool is_due = wrong.counts[process] != 0 && (!is_rooted || process == 1);
                EXPECT(!is_due || failed[process] ||
                       values[process] == Values(wrong.counts[process], wrong.party.size()));
            }
        }
    });
}

TEST(an_alltoall_with_a_wrong_count_fails_everywhere_and_overruns_nothing)
{
    const auto check = [](const Disagreement& wrong) {
        const Rank size = wrong.party.size();
        std::vector<Store> stores = wrong.stores(2 * size);
        std::vector<coll::Blocks> blocks;
        std::vector<coll::Blocks> more;
        for (Rank process = 0; process < size; process++) {
            const Count count = wrong.counts[process];
            blocks.push_back(stores[process].blocks(count));
            more.emplace_back(stores[process].buffer(size * count, count),
                              stores[process].origin(count) - stores[process].origin());
        }
        for (const bool in_place : {false, true}) {
            const std::vector<bool> failed = wrong.party.attempt([&](Rank process, coll::Exchange& exchange) {
                return in_place ? coll::alltoall_in_place(exchange, more[process])
                                : coll::alltoall(exchange, blocks[process], more[process]);
            });
            EXPECT(failed == std::vector<bool>(size, true));
        }
        const Count count = wrong.counts[wrong.culprit];
        EXPECT(stores[wrong.culprit].values() == Values(2 * size * count, 1));
    };
    for_many_disagreements(check, 5000);
}

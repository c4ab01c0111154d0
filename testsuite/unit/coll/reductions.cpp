// Checks each reduction against a sequential fold in rank order.
#include "coll/pending.hpp"
#include "testsuite/unit/coll/simulated_job.hpp"

#include <cmath>
#include <numeric>
#include <set>

using namespace moor;
using namespace moor::unit;

namespace {

// A value is the map x -> high * x + low, modulo 2^32. Composing them is associative and not commutative.
std::uint64_t compose(std::uint64_t first, std::uint64_t second)
{
    const auto scale = static_cast<std::uint32_t>(second >> 32 | 1);
    const auto high = scale * static_cast<std::uint32_t>(first >> 32 | 1);
    const auto low = scale * static_cast<std::uint32_t>(first) + static_cast<std::uint32_t>(second);
    return std::uint64_t{high} << 32 | low;
}

class Composition : public datatype::UserOperator {
public:
    explicit Composition(bool has_gaps) : stride_(has_gaps ? 2 : 1) {}

    void apply(const void* left, void* right, Count count) const override
    {
        auto* results = static_cast<std::uint64_t*>(right);
        for (Count index = 0; index < count * stride_; index += stride_) {
            results[index] = compose(static_cast<const std::uint64_t*>(left)[index], results[index]);
        }
    }

private:
    Count stride_;
};

// Random operands for all processes, each in its own layout, with a commutative or a noncommutative operator.
struct ReductionCase {
    ReductionCase(SimulatedJob& job, Count count, Count result_count, bool commutative)
        : is_commutative(commutative), in_place(!job.comms[0].is_inter() && job.pick(2) == 0)
    {
        for (Rank process = 0; process < job.size(); process++) {
            const bool has_gaps = job.pick(2) == 0;
            const datatype::Layout& layout = TestBuffer::layout(has_gaps);
            data.push_back(job.random_values(count));
            inputs.emplace_back(data.back(), has_gaps);
            outputs.emplace_back(in_place ? data.back() : Values(count), has_gaps);
            operands.push_back(
                {(in_place ? outputs : inputs).back().origin(), outputs.back().origin(), result_count});
            reductions.push_back(commutative
                                     ? coll::Reduction(datatype::Operation::sum, layout)
                                     : coll::Reduction(make_ref<Composition>(has_gaps), false, layout));
        }
    }

    void add(Values& total, Rank process) const
    {
        const std::uint64_t* next = data[process].data();
        for (std::uint64_t *value = total.data(), *end = value + total.size(); value != end;
             value++, next++) {
            *value = is_commutative ? *value + *next : compose(*value, *next);
        }
    }

    const Values& of(const std::vector<Rank>& processes)
    {
        const auto [entry, is_new] = totals.try_emplace(processes, data[processes[0]]);
        for (std::size_t index = 1; is_new && index < processes.size(); index++) {
            add(entry->second, processes[index]);
        }
        return entry->second;
    }

    bool is_commutative;
    bool in_place;
    std::vector<Values> data;
    std::vector<TestBuffer> inputs;
    std::vector<TestBuffer> outputs;
    std::vector<coll::Operands> operands;
    std::vector<coll::Reduction> reductions;
    std::map<std::vector<Rank>, Values> totals;
};

void for_many_reductions(const std::function<void(SimulatedJob&, ReductionCase&)>& check)
{
    for_many_jobs([&](SimulatedJob& job, Count count) {
        for (const bool is_commutative : {true, false}) {
            ReductionCase sum(job, count, count, is_commutative);
            check(job, sum);
            for (Rank process = 0; process < job.size(); process++) {
                EXPECT(sum.inputs[process].values() == sum.data[process]);
            }
        }
    });
}

// Divides `total` into random shares.
std::vector<Count> random_shares(SimulatedJob& job, Count total, Rank parts)
{
    std::vector<Count> shares(parts);
    for (Count& share : shares) {
        share = &share == &shares.back() ? total : job.pick(2) * job.pick(total + 1);
        total -= share;
    }
    return shares;
}

void check_reduce_scatter(SimulatedJob& job, Count total, bool is_commutative, bool is_regular)
{
    const Count unit = job.comms[0].size() * (job.comms[0].is_inter() ? job.comms[0].remote_size() : 1);
    total = is_regular ? (total + unit - 1) / unit * unit : total;
    ReductionCase sum(job, total, 0, is_commutative);
    std::vector<std::vector<Count>> shares(job.size());
    for (Rank process = 0; process < job.size(); process++) {
        const comm::Comm& comm = job.comms[process];
        if (!is_regular) {
            shares[process] = comm.rank() == 0 ? random_shares(job, total, comm.size()) : shares[process - 1];
        }
        sum.operands[process].count = is_regular ? total / comm.size() : shares[process][comm.rank()];
    }
    job.run([&](Rank process, coll::Exchange& exchange) {
        return coll::reduce_scatter(exchange, sum.operands[process], shares[process],
                                    sum.reductions[process]);
    });

    Count first = 0;
    for (Rank process = 0; process < job.size(); process++) {
        const Count count = sum.operands[process].count;
        first = job.comms[process].rank() == 0 ? 0 : first;
        EXPECT(slice(sum.outputs[process].values(), 0, count) ==
               slice(sum.of(job.remote(process)), first, count));
        first += count;
    }
}

// The distinct results that the ranks get for a sum whose rounding depends on the order of its terms.
std::set<std::vector<double>> ill_conditioned_sums(const Placement& placement,
                                                   const SimulatedJob::Options& options, Count count)
{
    std::mt19937 random(7);
    std::vector<std::vector<double>> values(placement.size(), std::vector<double>(count));
    for (std::vector<double>& terms : values) {
        for (double& term : terms) {
            const double digits = static_cast<double>(random()) - 2e9;
            term = std::ldexp(digits, static_cast<int>(random() % 60));
        }
    }
    const coll::Reduction sum(datatype::Operation::sum, layout_of(datatype::Element::float64));
    SimulatedJob(placement, options).run([&](Rank process, coll::Exchange& exchange) {
        return coll::allreduce(exchange, {values[process].data(), values[process].data(), count}, sum);
    });
    return {values.begin(), values.end()};
}

} // namespace

TEST(a_reduce_folds_the_operands_in_the_order_of_the_ranks)
{
    for_many_reductions([](SimulatedJob& job, ReductionCase& sum) {
        const auto root = static_cast<Rank>(job.pick(job.size()));
        job.run([&](Rank process, coll::Exchange& exchange) {
            const std::optional<Rank> root_argument = job.root_for(process, root);
            return root_argument ? coll::reduce(exchange, sum.operands[process], sum.reductions[process],
                                                *root_argument)
                                 : coll::do_nothing(exchange);
        });
        EXPECT(sum.outputs[root].values() == sum.of(job.remote(root)));
    });
}

TEST(an_allreduce_gives_every_rank_the_fold)
{
    for_many_reductions([](SimulatedJob& job, ReductionCase& sum) {
        job.run([&](Rank process, coll::Exchange& exchange) {
            return coll::allreduce(exchange, sum.operands[process], sum.reductions[process]);
        });
        for (Rank process = 0; process < job.size(); process++) {
            EXPECT(sum.outputs[process].values() == sum.of(job.remote(process)));
        }
    });
}

TEST(a_reduce_scatter_gives_each_rank_its_share_of_the_fold)
{
    for_many_jobs([](SimulatedJob& job, Count count) {
        for (const bool is_commutative : {true, false}) {
            check_reduce_scatter(job, count > 70'000 ? 2 * count : count, is_commutative, job.pick(2) == 0);
        }
    });
}

TEST(a_scan_gives_each_rank_the_fold_up_to_it)
{
    const auto check = [](SimulatedJob& job, ReductionCase& sum, coll::Prefix prefix) {
        job.run([&](Rank process, coll::Exchange& exchange) {
            return coll::scan(exchange, sum.operands[process], sum.reductions[process], prefix);
        });
        Values total = sum.data[0];
        const bool is_exclusive = prefix == coll::Prefix::exclusive;
        EXPECT(sum.outputs[0].values() == (is_exclusive && !sum.in_place ? Values(total.size()) : total));
        for (Rank process = 1; process < job.size(); process++) {
            EXPECT(!is_exclusive || sum.outputs[process].values() == total);
            sum.add(total, process);
            EXPECT(is_exclusive || sum.outputs[process].values() == total);
        }
    };
    for (const coll::Prefix prefix : {coll::Prefix::inclusive, coll::Prefix::exclusive}) {
        for_many_reductions([&](SimulatedJob& job, ReductionCase& sum) {
            if (!job.comms[0].is_inter()) {
                check(job, sum, prefix);
            }
        });
        for (unsigned seed = 1; seed <= 3; seed++) {
            SimulatedJob job(in_blocks(5, 2), {seed});
            ReductionCase long_enough_for_a_chain(job, 99'000, 99'000, false);
            check(job, long_enough_for_a_chain, prefix);
        }
    }
}

TEST(a_sum_has_the_same_bits_on_every_rank_whatever_the_timing)
{
    for (const Count count : {100, 5000}) {
        for (const Rank per_node : {1, 4, 6, 7}) {
            const auto sums = ill_conditioned_sums(in_blocks(7, per_node), {1, true}, count);
            EXPECT(sums.size() == 1);
            EXPECT(ill_conditioned_sums(in_blocks(7, per_node), {2, true}, count) == sums);
        }
    }
}

TEST(only_a_reproducible_sum_has_the_same_bits_in_every_placement)
{
    for (const Count count : {100, 5000}) {
        for (const bool is_reproducible : {false, true}) {
            std::set<std::vector<double>> sums;
            for (const Rank per_node : {4, 7, 8}) {
                sums.merge(
                    ill_conditioned_sums(in_blocks(8, per_node), {1, false, 0, is_reproducible}, count));
            }
            EXPECT((sums.size() == 1) == is_reproducible);
        }
    }
}

TEST(persistent_collectives_may_start_in_a_different_order_on_each_rank)
{
    SimulatedJob job(in_blocks(5, 2), {3, true});
    std::array sums = {ReductionCase(job, 300, 300, true), ReductionCase(job, 300, 300, false)};
    std::list<coll::Pending<decltype(&coll::allreduce), coll::Operands, coll::Reduction>> pending[2];
    for (Rank process = 0; process < job.size(); process++) {
        for (int index = 0; index < 2; index++) {
            const coll::Operands operands = {sums[index].inputs[process].origin(),
                                             sums[index].outputs[process].origin(), 300};
            pending[index].emplace_back(job.comms[process], coll::Exchange::Mode::persistent, coll::allreduce,
                                        operands, sums[index].reductions[process]);
        }
    }
    for (int round = 0; round < 3; round++) {
        for (Rank process = 0; process < job.size(); process++) {
            for (const int index : {(process + round) % 2, (process + round + 1) % 2}) {
                TestBuffer& output = sums[index].outputs[process];
                datatype::copy(output.buffer(), TestBuffer(Values(300), false).buffer(),
                               output.buffer().size);
                std::next(pending[index].begin(), process)->start();
            }
        }
        for (int index = 0; index < 2; index++) {
            for (const auto& each : pending[index]) {
                job.cluster.run_until([&] { return each.is_done(); });
            }
            for (const TestBuffer& output : sums[index].outputs) {
                EXPECT(output.values() == sums[index].of(job.local(0)));
            }
        }
    }
}

// Checks each collective that moves data against the buffer contents that the standard requires.
#include "testsuite/unit/coll/simulated_job.hpp"

using namespace moor;
using namespace moor::unit;

namespace {

// A process's buffer for several blocks. Irregular blocks are stored in reverse order.
struct BlockBuffer {
    BlockBuffer(SimulatedJob& job, const std::vector<Values>& contents, bool is_regular)
        : memory(joined(contents, is_regular), job.pick(2) == 0), regular(is_regular)
    {
        std::vector<datatype::Buffer> each(contents.size());
        Count first = 0;
        for (std::size_t index = contents.size(); index-- > 0; first += std::ssize(contents[index])) {
            each[index] = memory.buffer(first, std::ssize(contents[index]));
        }
        blocks = is_regular ? memory.blocks(std::ssize(contents[0])) : coll::Blocks(each);
    }

    static Values joined(const std::vector<Values>& contents, bool in_order)
    {
        Values all;
        for (const Values& block : contents) {
            all.insert(in_order ? all.end() : all.begin(), block.begin(), block.end());
        }
        return all;
    }

    bool holds(const std::vector<Values>& contents) const
    {
        return memory.values() == joined(contents, regular);
    }

    TestBuffer memory;
    bool regular;
    coll::Blocks blocks;
};

std::vector<Values> blanks_like(std::vector<Values> contents)
{
    for (Values& block : contents) {
        block.assign(block.size(), 0);
    }
    return contents;
}

std::vector<Values> select_blocks(const std::vector<Values>& by_process, const std::vector<Rank>& processes)
{
    std::vector<Values> picked;
    picked.reserve(processes.size());
    for (const Rank process : processes) {
        picked.push_back(by_process[process]);
    }
    return picked;
}

// Irregular blocks are often empty, and sometimes one is far larger than the rest.
std::vector<Values> one_block_each(SimulatedJob& job, Count count, bool is_regular)
{
    const bool is_skewed = job.pick(3) == 0;
    std::vector<Values> blocks(job.size());
    for (Values& block : blocks) {
        block = job.random_values(is_regular ? count : job.pick(3) * count / (is_skewed ? 100 : 2));
    }
    if (!is_regular && is_skewed) {
        blocks[job.pick(job.size())] = job.random_values(count * 5);
    }
    return blocks;
}

void check_gather_and_scatter(SimulatedJob& job, Count count, bool is_regular)
{
    const auto root = static_cast<Rank>(job.pick(job.size()));
    const bool in_place = !job.comms[0].is_inter() && job.pick(2) == 0;
    const std::vector<Values> data = one_block_each(job, count, is_regular);
    const std::vector<Values> expected = select_blocks(data, job.remote(root));
    std::vector<Values> before = blanks_like(expected);
    if (in_place) {
        before[root] = data[root];
    }
    const BlockBuffer block_buffer(job, before, is_regular);
    const coll::Blocks none;

    for (const bool is_gathering : {true, false}) {
        std::vector<TestBuffer> buffers;
        std::vector<datatype::Buffer> own;
        for (const Values& values : is_gathering ? data : blanks_like(data)) {
            own.push_back(buffers.emplace_back(values, job.pick(2) == 0).buffer());
        }
        own[root] = in_place ? block_buffer.blocks[root] : own[root];
        const auto algorithm = is_gathering ? (is_regular ? coll::gather : coll::gatherv)
                                            : (is_regular ? coll::scatter : coll::scatterv);
        job.run([&](Rank process, coll::Exchange& exchange) {
            const std::optional<Rank> root_argument = job.root_for(process, root);
            return root_argument ? algorithm(exchange, own[process],
                                             process == root ? block_buffer.blocks : none, *root_argument)
                                 : coll::do_nothing(exchange);
        });
        EXPECT(block_buffer.holds(expected));
        for (const Rank process : job.remote(root)) {
            EXPECT(buffers[process].values() == data[process] || (in_place && process == root));
        }
    }
}

void check_allgather(SimulatedJob& job, Count count, bool is_regular)
{
    const bool in_place = !job.comms[0].is_inter() && job.pick(2) == 0;
    const std::vector<Values> data = one_block_each(job, count, is_regular);
    std::vector<TestBuffer> buffers;
    std::vector<BlockBuffer> block_buffers;
    std::vector<datatype::Buffer> own;
    for (Rank process = 0; process < job.size(); process++) {
        std::vector<Values> before = blanks_like(select_blocks(data, job.remote(process)));
        if (in_place) {
            before[process] = data[process];
        }
        const BlockBuffer& block_buffer = block_buffers.emplace_back(job, before, is_regular);
        TestBuffer& memory = buffers.emplace_back(data[process], job.pick(2) == 0);
        own.push_back(in_place ? block_buffer.blocks[process] : memory.buffer());
    }
    job.run([&](Rank process, coll::Exchange& exchange) {
        return coll::allgather(exchange, own[process], block_buffers[process].blocks);
    });
    for (Rank process = 0; process < job.size(); process++) {
        EXPECT(block_buffers[process].holds(select_blocks(data, job.remote(process))));
    }
}

void check_alltoall(SimulatedJob& job, Count count, bool is_regular)
{
    const bool in_place = !job.comms[0].is_inter() && job.pick(2) == 0;
    std::vector<std::vector<Values>> sent_by(job.size());
    std::vector<std::vector<Values>> sent_to(job.size());
    for (Rank from = 0; from < job.size(); from++) {
        for (Rank to = 0; to < job.size(); to++) {
            const Count share = in_place ? (from + to) % 3 : job.pick(3);
            sent_by[from].push_back(job.random_values(is_regular ? count : share * count / 2));
            sent_to[to].push_back(sent_by[from].back());
        }
    }

    std::vector<BlockBuffer> outgoing;
    std::vector<BlockBuffer> incoming;
    for (Rank process = 0; process < job.size(); process++) {
        outgoing.emplace_back(job, select_blocks(sent_by[process], job.remote(process)), is_regular);
        incoming.emplace_back(job, blanks_like(select_blocks(sent_to[process], job.remote(process))),
                              is_regular);
    }
    job.run([&](Rank process, coll::Exchange& exchange) {
        return in_place ? coll::alltoall_in_place(exchange, outgoing[process].blocks)
                        : coll::alltoall(exchange, outgoing[process].blocks, incoming[process].blocks);
    });
    for (Rank process = 0; process < job.size(); process++) {
        EXPECT((in_place ? outgoing : incoming)[process].holds(
            select_blocks(sent_to[process], job.remote(process))));
    }
}

} // namespace

TEST(a_broadcast_gives_every_rank_the_roots_data)
{
    for_many_jobs([](SimulatedJob& job, Count count) {
        const auto root = static_cast<Rank>(job.pick(job.size()));
        const Values data = job.random_values(count);
        std::vector<TestBuffer> buffers;
        buffers.reserve(job.size());
        for (Rank process = 0; process < job.size(); process++) {
            buffers.emplace_back(process == root ? data : Values(count), job.pick(2) == 0);
        }
        job.run([&](Rank process, coll::Exchange& exchange) {
            const std::optional<Rank> root_argument = job.root_for(process, root);
            return root_argument ? coll::broadcast(exchange, buffers[process].buffer(), *root_argument)
                                 : coll::do_nothing(exchange);
        });
        for (Rank process = 0; process < job.size(); process++) {
            EXPECT(buffers[process].values() == (job.root_for(process, root) ? data : Values(count)));
        }
    });
}

TEST(a_gather_orders_the_blocks_by_rank_and_a_scatter_undoes_it)
{
    for_many_jobs([](SimulatedJob& job, Count count) {
        check_gather_and_scatter(job, count, true);
        check_gather_and_scatter(job, count, false);
    });
}

TEST(an_allgather_gives_every_rank_every_block)
{
    for_many_jobs([](SimulatedJob& job, Count count) {
        check_allgather(job, count, true);
        check_allgather(job, count, false);
    });
}

TEST(an_alltoall_transposes_the_blocks)
{
    for_many_jobs([](SimulatedJob& job, Count count) {
        check_alltoall(job, job.size() > 3 ? std::min<Count>(count, 1500) : count, true);
        check_alltoall(job, job.size() > 3 ? std::min<Count>(count, 1500) : count, false);
    });
}

TEST(more_blocks_than_the_throttle_allows_at_once_all_arrive)
{
    SimulatedJob job(in_blocks(37, 1), {});
    check_alltoall(job, 1100, true);
    check_gather_and_scatter(job, 1100, true);
}

TEST(no_rank_leaves_a_barrier_before_the_last_has_entered)
{
    for_many_jobs([](SimulatedJob& job, Count) {
        const auto late = static_cast<Rank>(job.pick(job.size()));
        std::list<coll::Exchange> exchanges;
        std::vector<coll::Task> tasks(job.size());
        const auto enter = [&](Rank process) {
            tasks[process] =
                coll::barrier(exchanges.emplace_back(job.comms[process], coll::Exchange::Mode::nonblocking));
        };
        for (Rank process = 0; process < job.size(); process++) {
            if (process != late) {
                enter(process);
            }
        }
        job.cluster.run_until_quiet();
        for (const Rank process : job.remote(late)) {
            EXPECT(process == late || !tasks[process].is_done());
        }
        enter(late);
        for (const coll::Task& task : tasks) {
            job.cluster.run_until([&] { return task.is_done(); });
        }
    });
}

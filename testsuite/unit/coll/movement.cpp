// Each collective that moves data, held against what the standard says it leaves in the buffers.
#include "testsuite/unit/coll/simulated_job.hpp"

using namespace moor;
using namespace moor::unit;

namespace {

// A process's memory for several blocks. Irregular ones lie in reverse order.
struct Shelf {
    Shelf(Party& party, const std::vector<Values>& contents, bool is_regular)
        : store(joined(contents, is_regular), party.pick(2) == 0), regular(is_regular)
    {
        std::vector<datatype::Buffer> each(contents.size());
        Count first = 0;
        for (std::size_t index = contents.size(); index-- > 0; first += std::ssize(contents[index])) {
            each[index] = store.buffer(first, std::ssize(contents[index]));
        }
        blocks = is_regular ? store.blocks(std::ssize(contents[0])) : coll::Blocks(each);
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
        return store.values() == joined(contents, regular);
    }

    Store store;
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

std::vector<Values> pick_out(const std::vector<Values>& by_process, const std::vector<Rank>& processes)
{
    std::vector<Values> picked;
    picked.reserve(processes.size());
    for (const Rank process : processes) {
        picked.push_back(by_process[process]);
    }
    return picked;
}

// Irregular ones are often empty, and sometimes one dwarfs the rest.
std::vector<Values> one_block_each(Party& party, Count count, bool is_regular)
{
    const bool is_skewed = party.pick(3) == 0;
    std::vector<Values> blocks(party.size());
    for (Values& block : blocks) {
        block = party.random_values(is_regular ? count : party.pick(3) * count / (is_skewed ? 100 : 2));
    }
    if (!is_regular && is_skewed) {
        blocks[party.pick(party.size())] = party.random_values(count * 5);
    }
    return blocks;
}

void check_gather_and_scatter(Party& party, Count count, bool is_regular)
{
    const auto root = static_cast<Rank>(party.pick(party.size()));
    const bool in_place = !party.teams[0].is_inter() && party.pick(2) == 0;
    const std::vector<Values> data = one_block_each(party, count, is_regular);
    const std::vector<Values> expected = pick_out(data, party.remote(root));
    std::vector<Values> before = blanks_like(expected);
    if (in_place) {
        before[root] = data[root];
    }
    const Shelf shelf(party, before, is_regular);
    const coll::Blocks none;

    for (const bool is_gathering : {true, false}) {
        std::vector<Store> stores;
        std::vector<datatype::Buffer> own;
        for (const Values& values : is_gathering ? data : blanks_like(data)) {
            own.push_back(stores.emplace_back(values, party.pick(2) == 0).buffer());
        }
        own[root] = in_place ? shelf.blocks[root] : own[root];
        const auto algorithm = is_gathering ? (is_regular ? coll::gather : coll::gatherv)
                                            : (is_regular ? coll::scatter : coll::scatterv);
        party.run([&](Rank process, coll::Exchange& exchange) {
            const std::optional<Rank> name = party.root_for(process, root);
            return name ? algorithm(exchange, own[process], process == root ? shelf.blocks : none, *name)
                        : coll::do_nothing(exchange);
        });
        EXPECT(shelf.holds(expected));
        for (const Rank process : party.remote(root)) {
            EXPECT(stores[process].values() == data[process] || (in_place && process == root));
        }
    }
}

void check_allgather(Party& party, Count count, bool is_regular)
{
    const bool in_place = !party.teams[0].is_inter() && party.pick(2) == 0;
    const std::vector<Values> data = one_block_each(party, count, is_regular);
    std::vector<Store> stores;
    std::vector<Shelf> shelves;
    std::vector<datatype::Buffer> own;
    for (Rank process = 0; process < party.size(); process++) {
        std::vector<Values> before = blanks_like(pick_out(data, party.remote(process)));
        if (in_place) {
            before[process] = data[process];
        }
        const Shelf& shelf = shelves.emplace_back(party, before, is_regular);
        Store& store = stores.emplace_back(data[process], party.pick(2) == 0);
        own.push_back(in_place ? shelf.blocks[process] : store.buffer());
    }
    party.run([&](Rank process, coll::Exchange& exchange) {
        return coll::allgather(exchange, own[process], shelves[process].blocks);
    });
    for (Rank process = 0; process < party.size(); process++) {
        EXPECT(shelves[process].holds(pick_out(data, party.remote(process))));
    }
}

void check_alltoall(Party& party, Count count, bool is_regular)
{
    const bool in_place = !party.teams[0].is_inter() && party.pick(2) == 0;
    std::vector<std::vector<Values>> sent_by(party.size());
    std::vector<std::vector<Values>> sent_to(party.size());
    for (Rank from = 0; from < party.size(); from++) {
        for (Rank to = 0; to < party.size(); to++) {
            const Count share = in_place ? (from + to) % 3 : party.pick(3);
            sent_by[from].push_back(party.random_values(is_regular ? count : share * count / 2));
            sent_to[to].push_back(sent_by[from].back());
        }
    }

    std::vector<Shelf> outgoing;
    std::vector<Shelf> incoming;
    for (Rank process = 0; process < party.size(); process++) {
        outgoing.emplace_back(party, pick_out(sent_by[process], party.remote(process)), is_regular);
        incoming.emplace_back(party, blanks_like(pick_out(sent_to[process], party.remote(process))),
                              is_regular);
    }
    party.run([&](Rank process, coll::Exchange& exchange) {
        return in_place ? coll::alltoall_in_place(exchange, outgoing[process].blocks)
                        : coll::alltoall(exchange, outgoing[process].blocks, incoming[process].blocks);
    });
    for (Rank process = 0; process < party.size(); process++) {
        EXPECT((in_place ? outgoing : incoming)[process].holds(
            pick_out(sent_to[process], party.remote(process))));
    }
}

} // namespace

TEST(a_broadcast_gives_every_rank_the_roots_data)
{
    for_many_parties([](Party& party, Count count) {
        const auto root = static_cast<Rank>(party.pick(party.size()));
        const Values data = party.random_values(count);
        std::vector<Store> stores;
        stores.reserve(party.size());
        for (Rank process = 0; process < party.size(); process++) {
            stores.emplace_back(process == root ? data : Values(count), party.pick(2) == 0);
        }
        party.run([&](Rank process, coll::Exchange& exchange) {
            const std::optional<Rank> name = party.root_for(process, root);
            return name ? coll::broadcast(exchange, stores[process].buffer(), *name)
                        : coll::do_nothing(exchange);
        });
        for (Rank process = 0; process < party.size(); process++) {
            EXPECT(stores[process].values() == (party.root_for(process, root) ? data : Values(count)));
        }
    });
}

TEST(a_gather_orders_the_blocks_by_rank_and_a_scatter_undoes_it)
{
    for_many_parties([](Party& party, Count count) {
        check_gather_and_scatter(party, count, true);
        check_gather_and_scatter(party, count, false);
    });
}

TEST(an_allgather_gives_every_rank_every_block)
{
    for_many_parties([](Party& party, Count count) {
        check_allgather(party, count, true);
        check_allgather(party, count, false);
    });
}

TEST(an_alltoall_transposes_the_blocks)
{
    for_many_parties([](Party& party, Count count) {
        check_alltoall(party, party.size() > 3 ? std::min<Count>(count, 1500) : count, true);
        check_alltoall(party, party.size() > 3 ? std::min<Count>(count, 1500) : count, false);
    });
}

TEST(more_blocks_than_the_window_holds_all_arrive)
{
    Party party(in_blocks(37, 1), {});
    check_alltoall(party, 1100, true);
    check_gather_and_scatter(party, 1100, true);
}

TEST(no_rank_leaves_a_barrier_before_the_last_has_entered)
{
    for_many_parties([](Party& party, Count) {
        const auto late = static_cast<Rank>(party.pick(party.size()));
        std::list<coll::Exchange> exchanges;
        std::vector<coll::Task> tasks(party.size());
        const auto enter = [&](Rank process) {
            tasks[process] = coll::barrier(
                exchanges.emplace_back(party.teams[process], coll::Exchange::Mode::nonblocking));
        };
        for (Rank process = 0; process < party.size(); process++) {
            if (process != late) {
                enter(process);
            }
        }
        party.cluster.run_until_quiet();
        for (const Rank process : party.remote(late)) {
            EXPECT(process == late || !tasks[process].is_done());
        }
        enter(late);
        for (const coll::Task& task : tasks) {
            party.cluster.run_until([&] { return task.is_done(); });
        }
    });
}

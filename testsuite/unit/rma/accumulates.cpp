// Accumulates, puts and gets by the NIC.
#include "testsuite/unit/rma/window_job.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <cstring>
#include <set>

namespace moor::unit {
namespace {

using datatype::Element;
using datatype::Operation;

rma::WindowArgs by_nic(rma::Flavour flavour)
{
    return {.flavour = flavour, .nic_use = rma::NicUse::accumulates};
}

struct Draws {
    std::multiset<std::int64_t> numbers;
    int interrupted = 0;
    std::int64_t counter = 0;
};

// Every rank draws numbers from a counter at rank 0.
Draws draw_numbers(WindowJob& job, rma::NicUse expected_use, long failover_round)
{
    Draws draws;
    job.run([&](WindowMember& self) {
        EXPECT(self.window->nic_use() == expected_use);
        if (self.rank == 0) {
            job.fail_over_after(failover_round);
        }
        self.window->lock_all(true);
        for (int turn = 0; turn < 8; turn++) {
            std::int64_t number = -1;
            self.fetch_and_op(Operation::sum, 1, number, 0, 0);
            try {
                self.flush(0);
                draws.numbers.insert(number);
            } catch (const rma::Fault& fault) {
                EXPECT(fault.kind == rma::Fault::Kind::interrupted && number == -1);
                draws.interrupted++;
            }
        }
        self.window->unlock_all();
        self.barrier();
        draws.counter += self.own()[0];
    });
    for (const std::int64_t number : draws.numbers) {
        EXPECT(draws.numbers.count(number) == 1 && number >= 0 && number < draws.counter);
    }
    return draws;
}

} // namespace

// Word 0 gets single sums, and long ones that start there. Word 9 gets products, which the NIC lacks. A
// misaligned element and a long double go by the CPU.
TEST(all_accumulates_to_an_element_exclude_each_other)
{
    constexpr int turns = 3;
    constexpr Bytes misaligned = 83;
    constexpr Bytes wide = 96;
    const datatype::Layout& word = layout_of(Element::int64);
    const datatype::Layout& long_double = layout_of(Element::long_double);
    for (unsigned seed = 1; seed <= 4; seed++) {
        const auto flavour = seed % 2 == 0 ? rma::Flavour::allocated : rma::Flavour::created;
        WindowJob job(
            {.nodes = {0, 0, 1, 2}, .model = WindowJob::with_atomics(seed), .args = by_nic(flavour)});
        job.run([&](WindowMember& self) {
            EXPECT(self.window->nic_use() == rma::NicUse::accumulates);
            self.own()[9] = 1;
            self.window->fence(true);
            const std::int64_t ones[] = {1, 1, 1};
            const long double one = 1;
            std::int64_t ignored = 0;
            for (int turn = 0; turn < turns; turn++) {
                self.fetch_and_op(Operation::sum, 1, ignored, 0, 0);
                self.window->accumulate({Operation::sum, Element::int64}, word.buffer(ones, 3), nullptr,
                                        {0, 0, 3, word}, nullptr);
                self.fetch_and_op(Operation::product, 3, ignored, 0, 9);
                self.window->accumulate({Operation::sum, Element::int64}, word.buffer(ones, 1), nullptr,
                                        {0, misaligned, 1, word}, nullptr);
                self.window->accumulate({Operation::sum, Element::long_double}, long_double.buffer(&one, 1),
                                        nullptr, {0, wide, 1, long_double}, nullptr);
            }
            self.window->fence(false);
            if (self.rank == 0) {
                std::int64_t unaligned_sum = 0;
                long double wide_sum = 0;
                std::memcpy(&unaligned_sum, self.window->segment(0).base + misaligned, sizeof unaligned_sum);
                std::memcpy(&wide_sum, self.window->segment(0).base + wide, sizeof wide_sum);
                EXPECT(self.own()[0] == 24 && self.own()[1] == 12 && self.own()[2] == 12);
                EXPECT(self.own()[9] == 531'441 && unaligned_sum == 12 && wide_sum == 12);
            }
        });
    }
}

TEST(a_ranks_accumulates_to_one_element_keep_their_order_on_a_nic_that_does_not)
{
    NetworkModel model = WindowJob::with_atomics(7);
    model.max_delay = 12;
    WindowJob job({.model = model, .args = by_nic(rma::Flavour::created)});
    job.run([&](WindowMember& self) {
        std::vector<std::int64_t> old_values(20, -1);
        self.window->fence(true);
        for (std::int64_t turn = 0; turn < std::ssize(old_values); turn++) {
            self.fetch_and_op(Operation::replace, turn + 1, old_values[turn], 1 - self.rank, 0);
        }
        self.window->fence(false);
        for (std::int64_t turn = 0; turn < std::ssize(old_values); turn++) {
            EXPECT(old_values[turn] == turn);
        }
    });
}

TEST(by_default_accumulates_leave_the_nic_alone_and_survive_a_failover)
{
    for (unsigned seed = 1; seed <= 6; seed++) {
        WindowJob job({{0, 0, 1, 2}, WindowJob::with_atomics(seed), true});
        const Draws draws = draw_numbers(job, rma::NicUse::locks, 10L * seed);
        EXPECT(draws.interrupted == 0 && draws.counter == 32 && draws.numbers.size() == 32);
    }
}

TEST(an_accumulate_that_a_failover_interrupts_is_reported_and_never_repeated)
{
    int interrupted = 0;
    for (unsigned seed = 1; seed <= 16; seed++) {
        WindowJob job({{0, 0, 1, 2}, WindowJob::with_atomics(seed), true, by_nic(rma::Flavour::allocated)});
        const Draws draws = draw_numbers(job, rma::NicUse::accumulates, 4L * seed);
        EXPECT(draws.counter <= 32 && draws.counter >= 32 - draws.interrupted &&
               draws.interrupted <= job.size());
        interrupted += draws.interrupted;
    }
    EXPECT(interrupted > 0);
}

TEST(accumulates_are_all_done_once_when_only_some_members_stop_using_the_nic)
{
    constexpr int turns = 10;
    for (unsigned seed = 1; seed <= 24; seed++) {
        NetworkModel model = WindowJob::with_atomics(seed);
        model.max_delay = 2 + seed % 3 * 10;
        WindowJob job({.nodes = {0, 0, 1, 2, 3}, .model = model, .args = by_nic(rma::Flavour::allocated)});
        std::set<std::int64_t> numbers;
        job.run([&](WindowMember& self) {
            std::int64_t drawn[turns] = {};
            self.window->set_ordered(false);
            self.window->fence(true);
            for (unsigned turn = 0; turn < turns; turn++) {
                if (turn == seed % turns && is_chosen(seed, self.rank, job.size())) {
                    self.window->stop_using_nic();
                }
                self.fetch_and_op(Operation::sum, 1, drawn[turn], 0, 0);
                self.pause(seed % 4);
            }
            self.window->fence(false);
            numbers.insert(std::begin(drawn), std::end(drawn));
            EXPECT(self.rank != 0 || self.own()[0] == turns * job.size());
        });
        EXPECT(std::ssize(numbers) == turns * job.size() && *numbers.rbegin() == turns * job.size() - 1);
    }
}

// Rank 1's atomics are in flight as it stops. Its next one goes by the CPU, and must not overtake them.
TEST(a_member_joins_the_handover_only_after_its_atomics_have_completed)
{
    for (unsigned seed = 1; seed <= 40; seed++) {
        NetworkModel model = WindowJob::with_atomics(seed);
        model.max_delay = 20;
        WindowJob job({.model = model, .args = by_nic(rma::Flavour::allocated)});
        job.run([&](WindowMember& self) {
            std::int64_t old_values[8];
            std::ranges::fill(old_values, -1);
            self.window->fence(true);
            if (self.rank == 1) {
                for (Count index = 0; index < std::ssize(old_values); index++) {
                    self.fetch_and_op(Operation::sum, 1, old_values[index], 0, index);
                }
                self.window->stop_using_nic();
                self.pause(1);
                std::int64_t ignored = 0;
                self.fetch_and_op(Operation::sum, 1, ignored, 1, 0);
                EXPECT(std::ranges::count(old_values, 0) == std::ssize(old_values));
            }
            self.window->fence(false);
        });
    }
}

TEST(one_member_that_declines_keeps_all_off_the_nic)
{
    WindowJob job({.nodes = {0, 1, 2}, .model = WindowJob::with_atomics(1)});
    job.run([&](WindowMember& self) {
        for (const rma::NicUse least : {rma::NicUse::none, rma::NicUse::locks}) {
            WindowMember other(job, self.rank,
                               {.flavour = rma::Flavour::created,
                                .nic_use = self.rank == 2 ? least : rma::NicUse::accumulates});
            EXPECT(other.window->nic_use() == least);
            other.close();
        }
    });
}

TEST(puts_wait_for_room_in_the_nics_queue_and_do_not_become_messages)
{
    WindowJob job({.model = {.max_delay = 3, .rma_depth = 8}});
    job.run([&](WindowMember& self) {
        constexpr Count puts = 100;
        std::vector<std::int64_t> values(puts);
        self.window->fence(true);
        self.get(values[0], 1 - self.rank, 0); // fetches the key
        self.window->fence(true);
        const auto before = self.engine.traffic().network_accesses;
        for (Count index = 0; index < puts; index++) {
            self.put(values[index] = index + 1, 1 - self.rank, index);
        }
        self.window->fence(false);
        EXPECT(self.engine.traffic().network_accesses == before + puts);
        EXPECT(std::equal(values.begin(), values.end(), self.own()));
    });
}

} // namespace moor::unit

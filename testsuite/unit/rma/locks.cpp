// Passive-target locks, by messages and by the NIC.
#include "testsuite/unit/rma/window_job.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>

namespace moor::unit {
namespace {

using rma::LockKind;
using rma::NicUse;

NetworkModel model_for(bool has_atomics, unsigned seed)
{
    NetworkModel model = WindowJob::with_atomics(seed);
    model.rma_depth = has_atomics ? model.rma_depth : 0;
    return model;
}

// Writers increment two words, one at a time. Readers must never find them different.
void contend(WindowJob& job, const std::function<void(WindowMember&)>& at_start = {})
{
    constexpr int turns = 4;
    std::int64_t writes = 0;
    job.run([&](WindowMember& self) {
        if (at_start) {
            at_start(self);
        }
        for (int turn = 0; turn < turns; turn++) {
            const bool is_writer = (self.rank + turn) % 2 == 0;
            std::int64_t first = -1;
            std::int64_t second = -2;
            self.window->lock(1, is_writer ? LockKind::exclusive : LockKind::shared, true);
            self.get(first, 1, 0);
            self.flush(1);
            self.pause(3);
            self.get(second, 1, 1);
            self.flush(1);
            EXPECT(first == second && first == writes);
            if (is_writer) {
                first = ++writes;
                self.put(first, 1, 0);
                self.flush(1);
                self.put(first, 1, 1);
            }
            self.window->unlock(1);
        }
        self.barrier();
        EXPECT(self.rank != 1 || self.own()[1] == job.size() * turns / 2);
    });
}

// Rank 0 runs `epoch` twice. Returns the rounds that the second took.
long rounds_of(const std::function<void(WindowMember&)>& epoch)
{
    WindowJob job({.model = {.is_lockstep = true}});
    long rounds = 0;
    job.run([&](WindowMember& self) {
        for (int turn = 0; self.rank == 0 && turn < 2; turn++) {
            const long start = job.round();
            epoch(self);
            rounds = job.round() - start;
            self.pause(4);
        }
    });
    return rounds;
}

} // namespace

TEST(by_messages_a_lock_takes_one_round_trip_and_an_operation_with_its_unlock_another)
{
    std::int64_t value = 0;
    const auto add = [&](WindowMember& self) { self.fetch_and_op(datatype::Operation::sum, 1, value, 1, 0); };
    const auto locked = [](bool is_checked, const std::function<void(WindowMember&)>& body) {
        return rounds_of([&](WindowMember& self) {
            self.window->lock(1, LockKind::exclusive, is_checked);
            body(self);
            self.window->unlock(1);
        });
    };
    const long round_trip = locked(false, add);
    EXPECT(round_trip == 2);
    EXPECT(locked(true, add) == 2 * round_trip && value == 1);
    EXPECT(locked(true, [&](WindowMember& self) { self.put(value, 1, 0); }) == 2 * round_trip);
    EXPECT(locked(true, [&](WindowMember& self) { self.get(value, 1, 0); }) == 2 * round_trip && value == 0);
    EXPECT(locked(true,
                  [&](WindowMember& self) {
                      add(self);
                      self.flush(1);
                  }) == 2 * round_trip &&
           value == 1);
}

// Programs use a window's lock to guard other things, such as a file or another window.
TEST(a_remote_lock_is_held_when_the_call_returns)
{
    for (const LockKind kind : {LockKind::exclusive, LockKind::shared}) {
        WindowJob job({});
        bool is_taken = true;
        job.run([&](WindowMember& self) {
            if (self.rank == 1) {
                self.window->lock(1, LockKind::exclusive, true);
            }
            self.barrier();
            if (self.rank == 1) {
                self.pause(30);
                is_taken = false;
            } else {
                self.window->lock(1, kind, true);
                EXPECT(!is_taken);
            }
            self.window->unlock(1);
        });
    }
}

TEST(a_lock_excludes_local_and_remote_ranks_alike)
{
    for (unsigned seed = 1; seed <= 8; seed++) {
        const rma::Flavour flavour = seed % 4 < 2 ? rma::Flavour::allocated : rma::Flavour::created;
        WindowJob job({.nodes = {0, 0, 1, 2}, .model = model_for(seed % 2 == 0, seed), .args = {flavour}});
        contend(job);
    }
}

TEST(nic_locks_still_exclude_whenever_a_failover_comes)
{
    for (unsigned seed = 1; seed <= 30; seed++) {
        const rma::Flavour flavour = seed % 3 != 0 ? rma::Flavour::allocated : rma::Flavour::created;
        WindowJob job({{0, 0, 1, 2}, WindowJob::with_atomics(seed), true, {flavour}});
        contend(job, [&](WindowMember& self) {
            if (self.rank == 0) {
                job.fail_over_after(seed * seed / 2 + 1);
            }
        });
        EXPECT(job.engine(2).traffic().network_accesses > 0);
    }
}

// The others hear of it only from their neighbours, and go on taking the lock by the NIC until then.
TEST(nic_locks_still_exclude_when_only_one_or_two_members_stop_using_the_nic)
{
    for (unsigned seed = 1; seed <= 48; seed++) {
        const rma::Flavour flavour = seed % 3 != 0 ? rma::Flavour::allocated : rma::Flavour::created;
        WindowJob job(
            {.nodes = {0, 0, 1, 2, 3, 3}, .model = WindowJob::with_atomics(seed), .args = {flavour}});
        contend(job, [&](WindowMember& self) {
            if (is_chosen(seed, self.rank, job.size())) {
                job.call_after(seed * seed / 4 + 7 * self.rank, [&self] { self.window->stop_using_nic(); });
            }
        });
        EXPECT(job.engine(2).traffic().network_accesses > 0);
    }
}

TEST(every_member_leaves_the_nic_soon_after_any_one_has)
{
    for (Rank first = 0; first < 6; first++) {
        WindowJob job({.nodes = {0, 1, 2, 3, 4, 5}, .model = WindowJob::with_atomics(first + 1)});
        job.run([&](WindowMember& self) {
            if (self.rank == first) {
                self.window->stop_using_nic();
            }
            self.pause(100);
            self.window->lock(0, LockKind::exclusive, true);
            self.window->unlock(0);
            EXPECT(self.engine.traffic().network_accesses == 0);
        });
    }
}

TEST(a_failover_may_come_while_a_window_is_made_or_freed)
{
    for (unsigned round = 0; round < 90; round += 3) {
        WindowJob job({{0, 0, 1}, WindowJob::with_atomics(round + 1), true});
        job.fail_over_after(round);
        job.run([&](WindowMember& self) {
            self.window->lock(self.rank, LockKind::exclusive, true);
            self.window->unlock(self.rank);
        });
    }
}

TEST(by_the_nic_an_epoch_needs_nothing_from_its_target)
{
    WindowJob job({.model = WindowJob::with_atomics(1),
                   .args = {.flavour = rma::Flavour::created, .nic_use = NicUse::accumulates}});
    bool is_computing = false;
    bool is_done = false;
    job.run([&](WindowMember& self) {
        if (self.rank == 1) {
            self.pause(20);
            is_computing = true;
            job.compute_until([&] { return is_done; });
            EXPECT(self.own()[0] == 5);
            return;
        }
        self.wait_until([&] { return is_computing; });
        const channel::Traffic before = self.engine.traffic();
        std::int64_t old_value = -1;
        self.window->lock(1, LockKind::exclusive, true);
        self.fetch_and_op(datatype::Operation::sum, 5, old_value, 1, 0);
        self.window->unlock(1);
        EXPECT(old_value == 0 && self.engine.traffic().network_packets == before.network_packets);
        EXPECT(self.engine.traffic().network_accesses == before.network_accesses + 3);
        is_done = true;
    });
}

// The others take the lock again as soon as they have released it, until the last rank has had it.
TEST(a_contended_nic_lock_starves_neither_a_writer_nor_a_reader)
{
    for (const LockKind late : {LockKind::exclusive, LockKind::shared}) {
        WindowJob job({.nodes = {0, 1, 2, 3}, .model = WindowJob::with_atomics(3)});
        int grants = 0;
        bool is_done = false;
        job.run([&](WindowMember& self) {
            while (self.rank != 3 && !is_done) {
                self.window->lock(0, late == LockKind::shared ? LockKind::exclusive : LockKind::shared, true);
                grants++;
                self.pause(20 + 3 * self.rank);
                self.window->unlock(0);
            }
            if (self.rank == 3) {
                self.wait_until([&] { return grants > 4; });
                const int before = grants;
                self.window->lock(0, late, true);
                EXPECT(grants - before <= 2 * (job.size() - 1));
                is_done = true;
                self.window->unlock(0);
            }
        });
    }
}

TEST(by_the_nic_two_readers_of_two_parts_pass_the_writers_that_wait_for_them)
{
    WindowJob job({.nodes = {0, 1, 2, 3}, .model = WindowJob::with_atomics(5)});
    int readers_done = 0;
    job.run([&](WindowMember& self) {
        if (self.rank < 2) {
            self.window->lock(self.rank, LockKind::shared, true);
        }
        self.barrier();
        if (self.rank < 2) {
            self.pause(100);
            self.window->lock(1 - self.rank, LockKind::shared, true);
            readers_done++;
            self.wait_until([&] { return readers_done == 2; });
            self.window->unlock(1 - self.rank);
        } else {
            self.window->lock(self.rank - 2, LockKind::exclusive, true);
            EXPECT(readers_done == 2);
        }
        self.window->unlock(self.rank % 2);
    });
}

} // namespace moor::unit

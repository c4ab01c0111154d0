#include "engine/lock.hpp"
#include "testsuite/unit/unit.hpp"

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

// Whether another thread can visit now.
bool can_visit(Lock& lock, Duration patience = {})
{
    bool has_visited = false;
    std::jthread([&] {
        has_visited = lock.try_visit(patience);
        if (has_visited) {
            lock.end_visit();
        }
    }).join();
    return has_visited;
}

void prepare_for_visits(Lock& lock, bool is_biased)
{
    lock.enter();
    lock.set_running(true);
    lock.allow_visits();
    if (is_biased) {
        lock.bias_to_this_thread();
    }
    lock.leave();
}

TEST(a_visitor_is_kept_out_by_a_call_and_its_waits_but_not_by_its_callbacks)
{
    for (const bool is_biased : {false, true}) {
        Lock lock;
        prepare_for_visits(lock, is_biased);
        const bool was_in_use = lock.is_in_use();
        EXPECT(can_visit(lock));
        lock.begin_call();
        EXPECT(!can_visit(lock));
        lock.yield();
        EXPECT(!can_visit(lock));
        lock.without([&] {
            EXPECT(can_visit(lock));
            lock.begin_call();
            EXPECT(!can_visit(lock));
            lock.end_call();
            EXPECT(can_visit(lock));
        });
        EXPECT(!can_visit(lock));
        EXPECT(unit::error_of([&] { lock.without([] { throw std::runtime_error("thrown"); }); }) == "thrown");
        EXPECT(!can_visit(lock));
        lock.end_call();
        EXPECT(can_visit(lock));
        EXPECT(lock.begin_call() == was_in_use); // the visits have left the gate as it was
        lock.end_call();
    }
}

// Each side adds to the count in two steps, so an overlap loses an addition. The program's calls are short
// and its pauses vary, so that visits often begin just as a call does.
TEST(visits_and_calls_never_overlap)
{
    for (const bool is_biased : {false, true}) {
        Lock lock;
        prepare_for_visits(lock, is_biased);
        std::atomic<long> count = 0;
        const auto add = [&](int pause) {
            const long before = count.load(std::memory_order_relaxed);
            for (int step = 0; step < pause; step++) {
                std::atomic_signal_fence(std::memory_order_seq_cst);
                (void)count.load(std::memory_order_relaxed);
            }
            count.store(before + 1, std::memory_order_relaxed);
        };

        constexpr long wanted_visits = 20'000;
        std::atomic<long> visits = 0;
        std::jthread visitor([&](const std::stop_token& stop) {
            for (long attempt = 0; !stop.stop_requested(); attempt++) {
                if (lock.try_visit(attempt % 4096 == 0 ? 1ms : 0ms)) {
                    add(200);
                    lock.end_visit();
                    visits++;
                }
            }
        });

        long additions = 0;
        const Instant deadline = Clock::now() + 2s;
        for (int call = 0; visits == 0 || (visits < wanted_visits && Clock::now() < deadline); call++) {
            lock.begin_call();
            add(call % 16);
            if (call % 5 == 0) {
                lock.without([&] {
                    lock.begin_call();
                    add(0);
                    lock.end_call();
                });
                additions++;
            }
            add(0);
            lock.end_call();
            additions += 2;
        }
        visitor.request_stop();
        visitor.join();
        EXPECT(count == additions + visits);
    }
}

TEST(a_patient_visitor_gives_up_on_a_call_that_holds_the_lock)
{
    Lock lock;
    lock.enter();
    EXPECT(!can_visit(lock, 1ms) && !lock.is_contended());
    lock.leave();
    EXPECT(can_visit(lock, 1ms));
}

TEST(a_patient_visitor_gets_in_between_two_calls)
{
    for (const bool is_biased : {false, true}) {
        Lock lock;
        prepare_for_visits(lock, is_biased);
        bool has_visited = false;
        lock.begin_call();
        const std::jthread visitor([&] {
            EXPECT(lock.try_visit(60s));
            has_visited = true;
            lock.end_visit();
        });
        while (!has_visited) {
            std::this_thread::sleep_for(1ms);
            lock.end_call();
            lock.begin_call();
        }
        lock.end_call();
    }
}

TEST(a_call_holds_the_lock_that_its_callback_has_switched_on)
{
    long counter = 0;
    std::jthread other;
    library_lock.set_running(true);
    {
        const Guard outer;
        call_unlocked([] {
            const LockGuard inner;
            library_lock.enable();
        });
        other = std::jthread([&] {
            const Guard guard;
            counter *= 2;
        });
        counter++;
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        counter++;
    }
    other.join();
    EXPECT(counter == 4);
}

TEST(a_biased_lock_keeps_another_thread_out_each_time_that_the_bias_is_lost_and_regained)
{
    constexpr long visits = 20;
    constexpr long entries_between_visits = 1500;
    Lock lock;
    lock.enter();
    lock.bias_to_this_thread();
    lock.leave();

    long counter = 0;
    for (long visit = 0; visit < visits; visit++) {
        for (long entry = 0; entry < entries_between_visits; entry++) {
            lock.enter();
            counter++;
            lock.leave();
        }
        lock.enter();
        const long before = counter;
        const std::jthread other([&] {
            lock.enter();
            counter++;
            lock.leave();
        });
        std::this_thread::sleep_for(std::chrono::milliseconds(visit == 0 ? 100 : 2));
        counter = before + 1;
        lock.leave();
    }
    EXPECT(counter == visits * (entries_between_visits + 2));
}

TEST(a_thread_that_polls_with_the_lock_stops_spinning_for_one_that_wants_it)
{
    Lock lock;
    lock.enter();
    lock.enable_for_progress_thread();
    EXPECT(lock.allows_spinning());

    bool has_entered = false;
    std::jthread other([&] {
        lock.enter();
        has_entered = true;
        lock.leave();
    });
    while (lock.allows_spinning()) {
        std::this_thread::yield();
    }
    while (!has_entered) {
        lock.yield();
    }
    EXPECT(lock.allows_spinning());
    lock.enable();
    EXPECT(!lock.allows_spinning());
    lock.leave();
}

TEST(an_action_is_put_off_until_the_lock_is_released_and_an_exception_takes_the_lock_again)
{
    Lock lock;
    int actions = 0;
    lock.enter();
    lock.when_released([&] { actions++; });
    EXPECT(actions == 0);
    EXPECT(unit::error_of([&] { lock.without([] { throw std::runtime_error("thrown"); }); }) == "thrown");
    lock.when_released([&] { actions++; });
    EXPECT(actions == 1);
    lock.leave();
    EXPECT(actions == 2);
}

} // namespace
} // namespace moor::engine

#include "engine/lock.hpp"
#include "testsuite/unit/unit.hpp"

#include <chrono>
#include <stdexcept>
#include <thread>

namespace moor::engine {
namespace {

TEST(a_call_holds_the_lock_that_its_callback_has_switched_on)
{
    long counter = 0;
    std::jthread other;
    {
        const Guard outer;
        call_unlocked([] {
            const Guard inner{Guard::Always()};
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

// The schedules of a waiting rank and of the progress thread, on a simulated clock.
#include "engine/long_waits.hpp"
#include "engine/progress_schedule.hpp"
#include "engine/wait_schedule.hpp"
#include "testsuite/unit/unit.hpp"

#include <poll.h>

#include <algorithm>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;
using PauseKind = WaitSchedule::Pause::Kind;

constexpr WaitSchedule::Conditions own_cpu = {.is_oversubscribed = false};
constexpr WaitSchedule::Conditions own_cpu_on_one_node = {false, true};
constexpr WaitSchedule::Conditions shared_cpu = {.is_oversubscribed = true};

// One wait, in which every poll finds nothing.
struct SimulatedWait {
    explicit SimulatedWait(WaitSchedule::Conditions conditions) { schedule.conditions = conditions; }

    void pass(Duration time)
    {
        for (const Instant end = now + time; now < end;) {
            const WaitSchedule::Pause pause = schedule.next(wait, now, activity);
            const Instant began = now;
            if (pause.kind == PauseKind::sleep) {
                const bool by_link = pause.watches_links && is_link_always_ready;
                now += by_link ? Duration() : pause.limit;
                WaitSchedule::on_wake(wait, now, pause, by_link);
                sleeps++;
                deaf_sleeps += pause.watches_links ? 0 : 1;
                longest_sleep = std::max(longest_sleep, pause.limit);
            } else if (pause.kind == PauseKind::yield) {
                now += yield_time;
                schedule.on_yield(wait, began, now);
                yields++;
            }
            now += poll_time;
            cpu_time += poll_time;
        }
    }

    WaitSchedule schedule;
    WaitSchedule::Wait wait;
    WaitSchedule::Activity activity;
    Instant now = Instant(1h);
    Duration poll_time = 20us; // also what a wake-up costs on a slow machine
    Duration yield_time = {};
    bool is_link_always_ready = false;

    Duration cpu_time = {};
    Duration longest_sleep = {};
    long yields = 0;
    long sleeps = 0;
    long deaf_sleeps = 0;
};

TEST(a_rank_with_its_own_cpu_does_not_sleep_for_a_second_and_takes_under_15_percent_of_12_seconds)
{
    for (const WaitSchedule::Conditions& conditions : {own_cpu, own_cpu_on_one_node}) {
        SimulatedWait rank(conditions);
        rank.pass(1s);
        EXPECT(rank.sleeps == 0);
        rank.pass(11s);
        EXPECT(rank.cpu_time < 12000ms * 15 / 100);
        EXPECT(rank.longest_sleep == (conditions.is_rung_by_all_peers ? 100ms : 2ms));
        EXPECT(rank.deaf_sleeps == 0);
    }
}

TEST(a_delivery_renews_the_second_of_polling_and_a_probe_does_not)
{
    SimulatedWait rank(own_cpu);
    for (int probe = 0; probe < 24; probe++) {
        rank.pass(500ms);
        rank.wait.note_progress();
    }
    EXPECT(rank.cpu_time < 12000ms * 15 / 100);

    rank.activity.deliveries++;
    rank.sleeps = 0;
    rank.pass(1s);
    EXPECT(rank.sleeps == 0);
}

TEST(an_oversubscribed_rank_sleeps_after_half_a_millisecond)
{
    SimulatedWait rank(shared_cpu);
    rank.pass(500us);
    EXPECT(rank.sleeps == 0 && rank.yields == 500us / rank.poll_time);
    rank.pass(1s);
    EXPECT(rank.yields == 500us / rank.poll_time);
}

TEST(a_busy_wait_never_sleeps_and_still_yields)
{
    for (WaitSchedule::Conditions conditions : {own_cpu, shared_cpu}) {
        conditions.may_sleep = false;
        SimulatedWait rank(conditions);
        rank.yield_time = 3ms;
        rank.pass(60s);
        EXPECT(rank.sleeps == 0 && rank.yields > 60s / 4ms);
    }
}

TEST(a_rank_whose_cpu_turns_out_to_be_shared_sleeps_until_it_is_free_again)
{
    SimulatedWait rank(own_cpu);
    rank.yield_time = 3ms;
    rank.pass(500ms);
    EXPECT(rank.yields < 20);

    rank.yield_time = {};
    rank.pass(60ms);
    rank.sleeps = 0;
    rank.pass(400ms);
    EXPECT(rank.sleeps == 0);
}

TEST(a_descriptor_that_is_always_ready_does_not_keep_a_rank_awake)
{
    SimulatedWait rank(own_cpu);
    rank.is_link_always_ready = true;
    rank.pass(12s);
    EXPECT(rank.cpu_time < 12000ms * 15 / 100);

    rank.is_link_always_ready = false;
    rank.pass(10ms);
    rank.deaf_sleeps = 0;
    rank.pass(1s);
    EXPECT(rank.deaf_sleeps == 0);
}

// The progress thread, whose sleeps all last until their limit.
struct SimulatedThread {
    // Returns the number of wake-ups.
    long pass(Duration time, const ProgressSchedule::Turn& turn)
    {
        long wakes = 0;
        for (const Instant end = now + time; now < end; wakes++) {
            last = schedule.next(turn, now);
            now += last.limit;
        }
        return wakes;
    }

    Instant now = Instant(1h);
    ProgressSchedule schedule{now};
    ProgressSchedule::Sleep last = {};
};

TEST(an_idle_progress_thread_listens_and_wakes_a_hundred_times_a_second)
{
    SimulatedThread thread;
    EXPECT(thread.pass(10s, {.hears_everything = true}) == 1 + 10s / 10ms);
    EXPECT(thread.last.listens);
}

TEST(a_progress_thread_that_a_link_cannot_wake_polls_every_millisecond_and_sooner_after_work)
{
    SimulatedThread thread;
    thread.pass(1s, {});
    EXPECT(thread.pass(1s, {}) == 1000);
    EXPECT(thread.schedule.next({.made_progress = true}, thread.now).limit == 20us);
}

TEST(a_program_that_polls_for_itself_is_interrupted_once_a_millisecond)
{
    // The thread finds the program in the library, or finds that it has already taken the packet.
    for (const bool is_in_library : {true, false}) {
        SimulatedThread thread;
        EXPECT(thread.pass(1s, {.was_woken = true, .left_it_to_program = is_in_library}) < 1010);
        EXPECT(!thread.last.listens);
    }
}

TEST(a_nap_is_short_again_once_the_thread_has_been_needed_or_undisturbed)
{
    const ProgressSchedule::Turn in_vain = {.was_woken = true, .left_it_to_program = true};
    for (const bool has_served : {true, false}) {
        SimulatedThread thread;
        thread.pass(1s, in_vain);
        thread.pass(has_served ? 1us : 2ms,
                    {.made_progress = has_served, .served = has_served, .hears_everything = true});
        EXPECT(thread.last.listens);
        EXPECT(thread.schedule.next(in_vain, thread.now).limit == 20us);
    }
}

TEST(the_progress_thread_parks_during_long_waits_and_the_end_of_the_last_wakes_it)
{
    LongWaits waits;
    EXPECT(!waits.try_park());
    for (int round = 0; round < 2; round++) {
        waits.begin();
        waits.begin();
        pollfd timer = {waits.try_park().value_or(-1), POLLIN, 0};
        waits.end();
        EXPECT(timer.fd >= 0 && poll(&timer, 1, 2) == 0);
        waits.end();
        EXPECT(poll(&timer, 1, -1) == 1);
        waits.unpark();
        EXPECT(!waits.try_park());
    }
}

} // namespace
} // namespace moor::engine

#include "doctor/window_checks.hpp"

#include "engine/progress_thread.hpp"
#include "rma/window.hpp"

#include <fmt/core.h>

#include <cstring>
#include <functional>
#include <map>

namespace moor::doctor {
namespace {

using Counter = std::int64_t;

constexpr int increments = 10;

rma::TargetBuffer bytes_at(Rank rank, Bytes offset, Bytes size)
{
    return {rank, offset, size, layout_of(datatype::Element::byte)};
}

rma::TargetBuffer counter_at(Rank rank)
{
    return {rank, 0, 1, layout_of(datatype::Element::int64)};
}

datatype::Buffer counter_buffer(Counter& counter)
{
    return datatype::plain_bytes(&counter, sizeof counter);
}

// Runs `access` on a window that starts with `contents`, and returns the window's final contents. The NIC
// does all that it can.
Message with_window(Ring& ring, Message contents, const std::function<void(rma::Window&)>& access)
{
    rma::Window window(ring.duplicate_comm(), {.flavour = rma::Flavour::created,
                                               .base = contents.data(),
                                               .size = std::ssize(contents),
                                               .nic_use = rma::NicUse::accumulates});
    engine::acquire_progress_thread(ring.engine());
    access(window);
    window.close();
    engine::release_progress_thread();
    return contents;
}

// `transfer` is given the number of each repetition.
Duration time_transfers(Ring& ring, rma::Window& window, int count, const std::function<void(int)>& transfer)
{
    Stopwatch stopwatch;
    window.lock(ring.next(), rma::LockKind::shared, true);
    for (int number = 0; number < count; number++) {
        stopwatch.time([&] {
            transfer(number);
            window.flush(ring.next(), rma::Completion::remote);
        });
    }
    window.unlock(ring.next());
    return stopwatch.mean();
}

// `increment` adds one to the counter of a rank. It is timed for the neighbours.
Duration check_counters(Ring& ring, const std::function<void(rma::Window&, Rank)>& increment)
{
    Stopwatch stopwatch;
    const Message contents = with_window(ring, Message(sizeof(Counter)), [&](rma::Window& window) {
        for (int count = 0; count < increments; count++) {
            stopwatch.time([&] { increment(window, ring.next()); });
            stopwatch.time([&] { increment(window, ring.previous()); });
            increment(window, ring.rank());
        }
    });
    Counter counter = 0;
    std::memcpy(&counter, contents.data(), sizeof counter);
    if (counter != Counter{3} * increments) {
        ring.note_error(fmt::format("a counter is {} after {} increments", counter, 3 * increments));
    }
    return stopwatch.mean();
}

} // namespace

Duration check_puts(Ring& ring, Bytes size, int count)
{
    const Message outgoing = ring.message_of(ring.rank(), 0, size * count);
    Duration time = {};
    const Message contents = with_window(ring, Message(outgoing.size()), [&](rma::Window& window) {
        time = time_transfers(ring, window, count, [&](int number) {
            window.put(datatype::plain_bytes(&outgoing[number * size], size),
                       bytes_at(ring.next(), number * size, size), nullptr);
        });
    });
    ring.expect_message(contents, ring.previous(), 0);
    return time;
}

Duration check_gets(Ring& ring, Bytes size, int count)
{
    Message incoming(size * count);
    Duration time = {};
    with_window(ring, ring.message_of(ring.rank(), 0, size * count), [&](rma::Window& window) {
        time = time_transfers(ring, window, count, [&](int number) {
            window.get(datatype::plain_bytes(&incoming[number * size], size),
                       bytes_at(ring.next(), number * size, size), nullptr);
        });
    });
    ring.expect_message(incoming, ring.next(), 0);
    return time;
}

Duration check_locks(Ring& ring)
{
    return check_counters(ring, [](rma::Window& window, Rank target) {
        Counter counter = 0;
        window.lock(target, rma::LockKind::exclusive, true);
        window.get(counter_buffer(counter), counter_at(target), nullptr);
        window.flush(target, rma::Completion::remote);
        counter++;
        window.put(counter_buffer(counter), counter_at(target), nullptr);
        window.unlock(target);
    });
}

Duration check_fetch_and_add(Ring& ring)
{
    std::map<Rank, Counter> least_expected;
    return check_counters(ring, [&](rma::Window& window, Rank target) {
        Counter one = 1;
        Counter old = -1;
        const datatype::Buffer old_value = counter_buffer(old);
        window.lock(target, rma::LockKind::shared, true);
        window.accumulate({datatype::Operation::sum, datatype::Element::int64}, counter_buffer(one),
                          &old_value, counter_at(target), nullptr);
        window.unlock(target);
        if (old < std::exchange(least_expected[target], old + 1) || old >= Counter{3} * increments) {
            ring.note_error(
                fmt::format("rank {} returned {}, which its counter cannot have held", target, old));
        }
    });
}

Duration check_compare_and_swap(Ring& ring)
{
    return check_counters(ring, [](rma::Window& window, Rank target) {
        window.lock(target, rma::LockKind::shared, true);
        Counter found = 0;
        for (int tries = 0; tries <= 3 * increments; tries++) { // each failure is due to an increment
            const Counter expected = found;
            const Counter raised = expected + 1;
            window.compare_and_swap(&raised, &expected, &found, counter_at(target));
            window.flush(target, rma::Completion::remote);
            if (found == expected) {
                break;
            }
        }
        window.unlock(target);
    });
}

} // namespace moor::doctor

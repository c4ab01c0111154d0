#include "doctor/message_checks.hpp"

#include "datatype/construct.hpp"

#include <algorithm>
#include <deque>
#include <thread>

namespace moor::doctor {
namespace {

void exchange_buffers(Ring& ring, engine::Transfer& receive, const datatype::Buffer& outgoing,
                      const datatype::Buffer& incoming)
{
    engine::Transfer send;
    ring.start_receive(receive, incoming);
    ring.start_send(send, outgoing);
    ring.engine().wait(send);
    ring.engine().wait(receive);
}

// Messages that are all under way at once.
class MessageBatch {
public:
    MessageBatch(Ring& ring, Bytes size, int count) : ring_(ring), slots_(count)
    {
        for (int number = 0; number < count; number++) {
            slots_[number].outgoing = ring.message_of(ring.rank(), number, size);
            slots_[number].incoming.resize(size);
        }
    }

    void start_sends()
    {
        for (Slot& slot : slots_) {
            ring_.start_send(slot.send, buffer_of(slot.outgoing));
        }
    }

    void start_receives()
    {
        for (Slot& slot : slots_) {
            ring_.start_receive(slot.receive, buffer_of(slot.incoming));
        }
    }

    // Returns the time since `began` for each message.
    Duration finish(Instant began)
    {
        for (const Slot& slot : slots_) {
            ring_.engine().wait(slot.send);
            ring_.engine().wait(slot.receive);
        }
        const Duration time = Clock::now() - began;
        int number = 0;
        for (const Slot& slot : slots_) {
            ring_.expect_received(slot.receive, slot.incoming, number++);
        }
        return time / number;
    }

private:
    struct Slot {
        Message outgoing;
        Message incoming;
        engine::Transfer send;
        engine::Transfer receive;
    };

    Ring& ring_;
    std::deque<Slot> slots_;
};

} // namespace

Duration check_exchanges(Ring& ring, Bytes size, int count)
{
    // Making and checking a large message takes longer than moving it, and ranks differ in that time.
    const bool needs_barrier = size > 16 * KiB;
    Message outgoing(size);
    Message incoming(size);
    Stopwatch stopwatch;
    for (int number = 0; number < count; number++) {
        std::ranges::copy(ring.message_of(ring.rank(), number, size), outgoing.begin());
        if (needs_barrier) {
            ring.barrier();
        }
        engine::Transfer receive;
        stopwatch.time([&] { exchange_buffers(ring, receive, buffer_of(outgoing), buffer_of(incoming)); });
        ring.expect_received(receive, incoming, number);
    }
    return stopwatch.mean();
}

Duration check_sizes(Ring& ring)
{
    Stopwatch stopwatch;
    int number = 0;
    for (Bytes power = 1; power <= 128 * KiB; power *= 2) {
        for (const Bytes room_for_headers : {65, 49, 33, 17, 1, 0, -1}) {
            const Bytes size = std::max<Bytes>(power - room_for_headers, 0);
            const Message outgoing = ring.message_of(ring.rank(), number, size);
            Message incoming(size);
            engine::Transfer receive;
            stopwatch.time(
                [&] { exchange_buffers(ring, receive, buffer_of(outgoing), buffer_of(incoming)); });
            ring.expect_received(receive, incoming, number++);
        }
    }
    return stopwatch.mean();
}

Duration check_burst(Ring& ring, Bytes size, int count)
{
    MessageBatch batch(ring, size, count);
    batch.start_receives();
    ring.barrier();
    const Instant began = Clock::now();
    batch.start_sends();
    return batch.finish(began);
}

Duration check_unexpected(Ring& ring, Bytes size, int count)
{
    MessageBatch batch(ring, size, count);
    batch.start_sends();
    ring.barrier();
    ring.engine().wait_until([&] { return ring.engine().probe(ring.incoming()).has_value(); });
    const Instant began = Clock::now();
    batch.start_receives();
    return batch.finish(began);
}

Duration check_synchronous(Ring& ring)
{
    const Message outgoing = ring.message_of(ring.rank(), 0, 8);
    Message incoming(outgoing.size());
    engine::Transfer send;
    engine::Transfer receive;
    ring.start_send(send, buffer_of(outgoing), engine::SendMode::synchronous);
    ring.barrier();
    if (send.done) {
        ring.note_error("the send finished before its receive was posted");
    }
    ring.barrier();
    const Instant began = Clock::now();
    ring.start_receive(receive, buffer_of(incoming));
    ring.engine().wait(send);
    ring.expect_received(receive, incoming, 0);
    return Clock::now() - began;
}

// Both buffers have a gap after each block.
Duration check_noncontiguous(Ring& ring, Bytes size)
{
    constexpr Bytes block = 64;
    const Ref<const datatype::Layout> layout =
        datatype::strided(layout_of(datatype::Element::byte), size / block, block, 2 * block);
    const Message outgoing = ring.message_of(ring.rank(), 0, 2 * size);
    Message incoming(2 * size);
    engine::Transfer receive;
    ring.barrier();
    const Instant began = Clock::now();
    exchange_buffers(ring, receive, layout->buffer(outgoing.data(), 1), layout->buffer(incoming.data(), 1));
    const Duration time = Clock::now() - began;

    const Message whole = ring.message_of(ring.previous(), 0, 2 * size);
    for (Bytes gap = block; gap < 2 * size; gap += 2 * block) {
        if (std::count(&incoming[gap], &incoming[gap] + block, std::byte{}) != block) {
            ring.note_error("the receive wrote between the blocks of its datatype");
        }
        std::copy_n(&whole[gap], block, &incoming[gap]);
    }
    ring.expect_message(incoming, ring.previous(), 0);
    return time;
}

// Even ranks send to odd ones. With an odd number of ranks, the last sits out.
Duration check_busy_sender(Ring& ring)
{
    Message message = ring.message_of(ring.rank(), 0, MiB);
    engine::Transfer transfer;
    ring.barrier();
    const Instant began = Clock::now();
    if (ring.rank() % 2 == 1) {
        ring.start_receive(transfer, buffer_of(message));
        ring.engine().wait(transfer);
        const Duration time = Clock::now() - began;
        ring.expect_received(transfer, message, 0);
        return time;
    }
    if (ring.next() != 0) {
        ring.start_send(transfer, buffer_of(message));
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
        ring.engine().wait(transfer);
    }
    return {};
}

} // namespace moor::doctor

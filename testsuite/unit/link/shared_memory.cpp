#include "link/shm/endpoint.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <thread>

using namespace moor;
using namespace moor::link;
using namespace moor::link::shm;

namespace {

struct Node {
    explicit Node(int count) : ranks(count), memory(os::create_memfd(segment_size(count))) {}
    Endpoint endpoint(int local_rank) const { return {os::Mapping::shared(memory), ranks, local_rank}; }

    int ranks;
    os::Descriptor memory;
};

int poll_count(Endpoint& endpoint)
{
    int packets = 0;
    endpoint.poll([&](int, int, Packet) { return ++packets != 0; });
    return packets;
}

void send_empty(RingWriter& ring)
{
    EXPECT(ring.reserve(0) != nullptr);
    ring.publish(0, 0);
}

} // namespace

TEST(packets_of_every_size_cross_between_threads_in_order)
{
    constexpr int count = 30000;
    const Node node(100);
    Endpoint reader = node.endpoint(3);
    Endpoint writer = node.endpoint(70);
    const auto next_size = [&](std::minstd_rand& random) -> Bytes {
        return random() % (random() % 8 == 0 ? reader.max_packet() + 1 : 100);
    };

    const std::jthread producer([&] {
        std::minstd_rand random(1);
        RingWriter ring = writer.writer_to(3);
        for (int number = 0; number < count; number++) {
            const Bytes size = next_size(random);
            while (ring.reserve(size) == nullptr) {
                std::this_thread::yield();
            }
            std::memset(ring.reserve(size), number, size);
            ring.publish(number % 200, size);
        }
    });
    std::minstd_rand random(1);
    int number = 0;
    const auto check = [&](int local_rank, int kind, Packet packet) {
        EXPECT(local_rank == 70 && kind == number % 200 && std::ssize(packet) == next_size(random));
        EXPECT(std::count(packet.begin(), packet.end(), std::byte(number)) == std::ssize(packet));
        number++;
        return true;
    };
    while (number < count) {
        if (!reader.poll(check)) {
            std::this_thread::yield();
        }
    }
}

TEST(data_that_looks_like_the_next_laps_stamps_is_not_taken_for_packets)
{
    const Node node(2);
    Endpoint reader = node.endpoint(0);
    const Endpoint writer = node.endpoint(1);
    RingWriter ring = writer.writer_to(0);
    const std::uint32_t lap = Segment(nullptr, 2).slots_per_ring();

    constexpr std::uint32_t slots = 100;
    std::byte* data = ring.reserve(slots * cache_line - Slot::prefix);
    for (std::uint32_t slot = 1; slot < slots; slot++) {
        const std::uint32_t stamp = lap + slot + 1;
        std::memcpy(data + slot * cache_line - Slot::prefix, &stamp, sizeof stamp);
    }
    ring.publish(0, slots * cache_line - Slot::prefix);
    EXPECT(poll_count(reader) == 1);
    for (std::uint32_t position = slots; position < lap + slots; position++) {
        send_empty(ring);
        EXPECT(poll_count(reader) == 1);
    }
}

TEST(idle_rings_are_not_polled_until_their_next_packet)
{
    const Node node(200);
    Endpoint reader = node.endpoint(0);
    std::deque<Endpoint> writers;
    std::vector<RingWriter> rings;
    for (int local_rank = 1; local_rank < node.ranks; local_rank++) {
        rings.push_back(writers.emplace_back(node.endpoint(local_rank)).writer_to(0));
    }
    for (int round = 0; round < 2; round++) {
        std::for_each(rings.begin(), rings.end(), send_empty);
        EXPECT(poll_count(reader) == 199);
        for (int poll = 0; poll < 10000; poll++) {
            EXPECT(poll_count(reader) == 0);
        }
        EXPECT(reader.watched_count() == 4);
    }
}

TEST(a_packet_wakes_a_sleeping_reader)
{
    const Node node(2);
    Endpoint reader = node.endpoint(0);
    const Endpoint writer = node.endpoint(1);
    const Doorbell::Sequence sequence = reader.doorbell().arm();
    const std::jthread producer([&] {
        RingWriter ring = writer.writer_to(0);
        send_empty(ring);
    });
    reader.doorbell().sleep(sequence, std::chrono::hours(1));
    EXPECT(poll_count(reader) == 1);
}

TEST(a_packet_wakes_readers_that_also_watch_descriptors)
{
    const Node node(2);
    Endpoint reader = node.endpoint(0);
    const Endpoint writer = node.endpoint(1);
    RingWriter ring = writer.writer_to(0);
    const os::Pipe pipe = os::open_pipe();
    const std::array silent = {pipe.reader.get()};

    // The doorbell has room for the sockets of only two. The pause varies who gets there first.
    std::array<DoorbellSocket, 3> sockets;
    for (int round = 0; round < 40; round++) {
        const Doorbell::Sequence sequence = reader.doorbell().arm();
        std::vector<std::jthread> sleepers;
        sleepers.reserve(sockets.size());
        for (DoorbellSocket& socket : sockets) {
            sleepers.emplace_back([&] {
                // A datagram of the last round may end a sleep early.
                while (reader.doorbell().sleep(sequence, std::chrono::hours(1), socket, silent) !=
                       Doorbell::Wake::rung) {
                }
            });
        }
        std::this_thread::sleep_for(std::chrono::microseconds(round % 4 * 200));
        send_empty(ring);
        sleepers.clear();
        EXPECT(poll_count(reader) == 1);
    }
}

TEST(a_readable_descriptor_ends_a_sleep_on_the_doorbell)
{
    Doorbell doorbell = {};
    DoorbellSocket socket;
    const os::Pipe pipe = os::open_pipe();
    const std::array descriptors = {pipe.reader.get()};
    EXPECT(doorbell.sleep(doorbell.arm(), {}, socket, descriptors) == Doorbell::Wake::timeout);
    EXPECT(write(pipe.writer.get(), "", 1) == 1);
    EXPECT(doorbell.sleep(doorbell.arm(), std::chrono::hours(1), socket, descriptors) ==
           Doorbell::Wake::descriptor);
}

TEST(cma_does_not_read_a_process_that_lacks_the_nonce)
{
    const Node node(3);
    Endpoint reader = node.endpoint(0);
    const Endpoint valid = node.endpoint(1);
    const Endpoint invalid = node.endpoint(2);
    const os::Mapping memory = os::Mapping::shared(node.memory);
    Segment(memory.data(), 3).rank_header(2).nonce++; // as if its PID meant another process here

    const long secret = 42;
    long copy = 0;
    const auto into = std::as_writable_bytes(std::span(&copy, 1));
    EXPECT(!reader.cma_read(2, reinterpret_cast<std::uint64_t>(&secret), into) && copy == 0);
    EXPECT(reader.cma_read(1, reinterpret_cast<std::uint64_t>(&secret), into) == (copy == 42));
}

TEST(memory_laid_out_by_another_release_is_refused)
{
    EXPECT_CONTAINS(unit::error_of([] { Endpoint(os::Mapping::anonymous(4 * KiB), 2, 0); }),
                    "another release");
}

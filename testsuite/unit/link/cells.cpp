#include "link/shm/endpoint.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

using namespace moor;
using namespace moor::link;
using namespace moor::link::shm;

namespace {

// A rank whose nth packet to each other is filled with a byte that names the two ranks and n.
class CellUser {
public:
    CellUser(const os::Descriptor& memory, int ranks, int local_rank)
        : endpoint(os::Mapping::shared(memory), ranks, local_rank),
          sent(ranks),
          received(ranks),
          local_rank_(local_rank)
    {
        endpoint.cells().enable();
        for (int other = 0; other < ranks; other++) {
            rings_.push_back(endpoint.writer_to(other));
        }
    }

    // Returns the address that it wrote to, or null if there was no room.
    const std::byte* send(int to, Bytes size)
    {
        RingWriter& ring = rings_[to];
        std::byte* const cell = endpoint.cells().reserve(ring);
        std::byte* const room = cell != nullptr ? cell : ring.reserve(size);
        if (room == nullptr) {
            return nullptr;
        }
        std::fill_n(room, size, pattern(local_rank_, to, sent[to]++));
        if (cell != nullptr) {
            endpoint.cells().publish(ring, 7, size);
            sent_in_cells++;
        } else {
            ring.publish(7, size);
        }
        return room;
    }

    // Returns the address of the last packet that it read, or null.
    const std::byte* receive()
    {
        const std::byte* last = nullptr;
        endpoint.poll([&](int from, int kind, Packet packet) {
            EXPECT(kind == 7);
            EXPECT(std::ranges::count(packet, pattern(from, local_rank_, received[from]++)) ==
                   std::ssize(packet));
            last = packet.data();
            return true;
        });
        return last;
    }

    Endpoint endpoint;
    std::vector<int> sent;
    std::vector<int> received;
    int sent_in_cells = 0;

private:
    static std::byte pattern(int from, int to, int number) { return std::byte(number * 16 + from * 4 + to); }

    int local_rank_;
    std::vector<RingWriter> rings_;
};

constexpr Bytes long_size = Cells::min_packet;

} // namespace

TEST(a_reply_reuses_the_cell_that_held_its_request)
{
    const os::Descriptor memory = os::create_memfd(segment_size(2));
    CellUser first(memory, 2, 0);
    CellUser second(memory, 2, 1);
    first.send(1, long_size);
    EXPECT(first.sent_in_cells == 0 && second.receive() != nullptr);
    second.send(0, long_size);
    const std::byte* request = first.receive();
    EXPECT(second.sent_in_cells == 1 && first.send(1, long_size) == request);
    EXPECT(second.receive() != nullptr);
}

TEST(ranks_that_only_receive_leave_cells_for_the_others)
{
    constexpr int ranks = 4;
    constexpr int count = 10 * ranks * Segment::cells_per_rank;
    const os::Descriptor memory = os::create_memfd(segment_size(ranks));
    std::deque<CellUser> users;
    for (int local_rank = 0; local_rank < ranks; local_rank++) {
        users.emplace_back(memory, ranks, local_rank);
    }
    for (int number = 0; number < count; number++) {
        const int to = 1 + number % (ranks - 1);
        users[0].endpoint.cells().note_received(long_size);
        EXPECT(users[0].send(to, long_size) != nullptr && users[to].receive() != nullptr);
    }
    EXPECT(users[0].sent_in_cells >= count - ranks); // it misses one for each pool that runs dry
}

TEST(no_cell_is_written_while_another_thread_has_it)
{
    constexpr int ranks = 4;
    constexpr int count = 1000; // to each rank
    const os::Descriptor memory = os::create_memfd(segment_size(ranks));
    const auto exchange = [&](int local_rank) {
        CellUser user(memory, ranks, local_rank);
        std::minstd_rand random(local_rank + 1);
        while (std::ranges::min(user.sent) < count || std::ranges::min(user.received) < count) {
            const auto to = static_cast<int>(random() % ranks);
            user.endpoint.cells().note_received(long_size); // so that the pools are busy too
            const auto size = static_cast<Bytes>(long_size + random() % 1000);
            const bool has_sent = user.sent[to] < count && user.send(to, size) != nullptr;
            if (random() % 40 == 0 && user.receive() == nullptr && !has_sent) {
                std::this_thread::yield();
            }
        }
        EXPECT(user.sent_in_cells > 0);
    };
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (int local_rank = 0; local_rank < ranks; local_rank++) {
        threads.emplace_back(exchange, local_rank);
    }
}

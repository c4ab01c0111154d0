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
class Trader {
public:
    Trader(const os::Descriptor& memory, int ranks, int place)
        : port(os::Mapping::shared(memory), ranks, place), sent(ranks), received(ranks), place_(place)
    {
        port.cells().enable();
        for (int other = 0; other < ranks; other++) {
            rings_.push_back(port.writer_to(other));
        }
    }

    // Gives where it wrote, or null.
    const std::byte* send(int to, Bytes size)
    {
        RingWriter& ring = rings_[to];
        std::byte* const cell = port.cells().reserve(ring);
        std::byte* const room = cell != nullptr ? cell : ring.reserve(size);
        if (room == nullptr) {
            return nullptr;
        }
        std::fill_n(room, size, filling(place_, to, sent[to]++));
        if (cell != nullptr) {
            port.cells().publish(ring, 7, size);
            sent_in_cells++;
        } else {
            ring.publish(7, size);
        }
        return room;
    }

    // Gives where it read last, or null.
    const std::byte* receive()
    {
        const std::byte* last = nullptr;
        port.poll([&](int from, int kind, Packet packet) {
            EXPECT(kind == 7);
            EXPECT(std::ranges::count(packet, filling(from, place_, received[from]++)) == std::ssize(packet));
            last = packet.data();
            return true;
        });
        return last;
    }

    Endpoint port;
    std::vector<int> sent;
    std::vector<int> received;
    int sent_in_cells = 0;

private:
    static std::byte filling(int from, int to, int number) { return std::byte(number * 16 + from * 4 + to); }

    int place_;
    std::vector<RingWriter> rings_;
};

constexpr Bytes long_size = Cells::min_packet;

} // namespace

TEST(a_reply_is_written_where_its_question_was_read)
{
    const os::Descriptor memory = os::create_memfd(segment_size(2));
    Trader first(memory, 2, 0);
    Trader second(memory, 2, 1);
    first.send(1, long_size);
    EXPECT(first.sent_in_cells == 0 && second.receive() != nullptr);
    second.send(0, long_size);
    const std::byte* question = first.receive();
    EXPECT(second.sent_in_cells == 1 && first.send(1, long_size) == question);
    EXPECT(second.receive() != nullptr);
}

TEST(ranks_that_only_receive_leave_cells_for_the_others)
{
    constexpr int ranks = 4;
    constexpr int count = 10 * ranks * Segment::cells_per_rank;
    const os::Descriptor memory = os::create_memfd(segment_size(ranks));
    std::deque<Trader> traders;
    for (int place = 0; place < ranks; place++) {
        traders.emplace_back(memory, ranks, place);
    }
    for (int number = 0; number < count; number++) {
        const int to = 1 + number % (ranks - 1);
        traders[0].port.cells().note_received(long_size);
        EXPECT(traders[0].send(to, long_size) != nullptr && traders[to].receive() != nullptr);
    }
    EXPECT(traders[0].sent_in_cells >= count - ranks); // it misses one for each pool that runs dry
}

TEST(no_cell_is_written_while_another_thread_has_it)
{
    constexpr int ranks = 4;
    constexpr int count = 1000; // to each rank
    const os::Descriptor memory = os::create_memfd(segment_size(ranks));
    const auto trade = [&](int place) {
        Trader trader(memory, ranks, place);
        std::minstd_rand random(place + 1);
        while (std::ranges::min(trader.sent) < count || std::ranges::min(trader.received) < count) {
            const auto to = static_cast<int>(random() % ranks);
            trader.port.cells().note_received(long_size); // so that the pools are busy too
            const auto size = static_cast<Bytes>(long_size + random() % 1000);
            const bool has_sent = trader.sent[to] < count && trader.send(to, size) != nullptr;
            if (random() % 40 == 0 && trader.receive() == nullptr && !has_sent) {
                std::this_thread::yield();
            }
        }
        EXPECT(trader.sent_in_cells > 0);
    };
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (int place = 0; place < ranks; place++) {
        threads.emplace_back(trade, place);
    }
}

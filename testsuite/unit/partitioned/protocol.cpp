// Partitioned transfers from rank 0 to rank 1 of the simulated cluster.
#include "datatype/construct.hpp"
#include "partitioned/receiver.hpp"
#include "partitioned/sender.hpp"
#include "testsuite/unit/engine/messages.hpp"

using namespace moor;
using namespace moor::partitioned;
using namespace moor::unit;

namespace {

using Storage = std::vector<std::byte>;

const engine::Envelope envelope = {{}, 0, 5};
const datatype::Layout& one_byte = datatype::layout_of(datatype::Element::uint8);

Buffer divide(Storage& storage, int partitions, const datatype::Layout& item = one_byte)
{
    const Count count = std::ssize(storage) / item.extent() / partitions;
    return {storage.data(), Ref<const datatype::Layout>(&item), partitions, count};
}

struct ConnectedEnds {
    ConnectedEnds(Cluster& ranks, Buffer from, Buffer to)
        : cluster(ranks), sender(ranks[0], std::move(from)), receiver(ranks[1], std::move(to))
    {
        sender.connect(PeerId(1), envelope);
        receiver.connect(envelope);
    }

    void start()
    {
        sender.start();
        receiver.start();
    }

    void send_rest_backwards()
    {
        for (int partition = sender.partitions() - 1; partition >= 0; partition--) {
            if (!sender.is_ready(partition)) {
                sender.send(partition);
            }
        }
        cluster.run_until([&] { return sender.is_done() && receiver.is_done(); });
    }

    Cluster& cluster;
    Sender sender;
    Receiver receiver;
};

} // namespace

TEST(each_round_delivers_the_whole_buffer_however_the_two_ends_divide_it)
{
    on_every_path([](Cluster& cluster) {
        for (const Bytes size : {0, 12, 600'000}) {
            Storage sent(size);
            Storage received(size);
            ConnectedEnds ends(cluster, divide(sent, 4), divide(received, 3));
            for (unsigned round = 0; round < 2; round++) {
                std::ranges::copy(payload_of(round, size), sent.begin());
                ends.start();
                ends.send_rest_backwards();
                EXPECT(received == sent && ends.receiver.received_size() == size);
            }
        }
    });
}

TEST(a_partition_has_arrived_once_every_sent_partition_that_overlaps_it_has)
{
    Cluster cluster({0, 1});
    Storage sent = payload_of(1, 12);
    Storage received(12);
    ConnectedEnds ends(cluster, divide(sent, 4), divide(received, 3));
    ends.start();
    EXPECT(!ends.receiver.has_arrived(0));
    ends.sender.send(0); // bytes 0 to 2
    cluster.run_until_quiet();
    EXPECT(!ends.receiver.has_arrived(0));
    ends.sender.send(1); // bytes 3 to 5
    cluster.run_until_quiet();
    EXPECT(ends.receiver.has_arrived(0) && !ends.receiver.has_arrived(1) && !ends.receiver.is_done());
    ends.send_rest_backwards();
    EXPECT(ends.receiver.has_arrived(2));
}

TEST(a_sent_partition_may_end_inside_a_noncontiguous_item)
{
    Cluster cluster({0, 0});
    const Ref<const datatype::Layout> with_gap = datatype::strided(one_byte, 2, 1, 2); // bytes 0 and 2 of 3
    Storage sent = payload_of(1, 6);
    Storage received(9);
    ConnectedEnds ends(cluster, divide(sent, 2), divide(received, 3, *with_gap));
    ends.start();
    ends.send_rest_backwards();
    EXPECT(received == Storage{sent[0], {}, sent[1], sent[2], {}, sent[3], sent[4], {}, sent[5]});
}

TEST(a_smaller_receive_buffer_truncates_the_data)
{
    Cluster cluster({0, 1});
    Storage sent = payload_of(1, 12);
    Storage received(4);
    ConnectedEnds ends(cluster, divide(sent, 4), divide(received, 1));
    ends.start();
    ends.send_rest_backwards();
    EXPECT(ends.receiver.sent_size() == 12 && ends.receiver.received_size() == 4);
    EXPECT(std::equal(received.begin(), received.end(), sent.begin()));
}

TEST(ends_pair_up_in_the_order_of_initialization_even_if_a_pair_is_destroyed_unused)
{
    Cluster cluster({0, 1});
    Storage sent = payload_of(1, 8);
    Storage received(8);
    {
        const ConnectedEnds unused(cluster, divide(sent, 2), divide(received, 2));
    }
    ConnectedEnds ends(cluster, divide(sent, 4), divide(received, 4));
    ends.start();
    ends.send_rest_backwards();
    EXPECT(received == sent);
}

TEST(ends_with_no_peer_finish_without_progress)
{
    Cluster cluster({0});
    Storage storage(4);
    Sender sender(cluster[0], divide(storage, 1));
    Receiver receiver(cluster[0], divide(storage, 1));
    sender.start();
    receiver.start();
    EXPECT(!sender.is_done() && receiver.is_done() && receiver.received_size() == 0);
    sender.send(0);
    EXPECT(sender.is_done());
}

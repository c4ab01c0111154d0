// What a small message costs: its header on the network, and its memory at the receiver.
#include "engine/message_pool.hpp"
#include "testsuite/unit/engine/messages.hpp"

#include <algorithm>
#include <deque>

using namespace moor;
using namespace moor::engine;
using namespace moor::unit;

namespace {

struct Message {
    Envelope envelope;
    std::int64_t sent = 0;
    std::int64_t received = -1;
    Transfer send = {};
    Transfer receive = {};
};

void send_one(Cluster& cluster, Message& message)
{
    cluster[0].start_send(message.send, PeerId(1), message.envelope, datatype::plain_bytes(&message.sent, 8));
}

void receive_one(Cluster& cluster, Message& message)
{
    cluster[1].start_receive(message.receive, message.envelope, datatype::plain_bytes(&message.received, 8));
    cluster.run_until([&] { return message.receive.done; });
    EXPECT(message.received == message.sent);
}

} // namespace

TEST(a_message_in_a_context_that_is_in_use_has_28_bytes_of_header)
{
    Cluster cluster({0, 1});
    std::vector<Context> contexts(EnvelopeSlots::count);
    std::ranges::generate(contexts, [&] { return cluster[0].new_context(); });
    for (int round = 0; round < 3; round++) {
        for (const Context& context : contexts) {
            const std::uint64_t before = cluster[0].traffic().network_bytes();
            Message message = {{context, 5, -2 - round}, round};
            send_one(cluster, message);
            receive_one(cluster, message);
            const auto header =
                sizeof(channel::WireHeader) + cluster[0].traffic().network_bytes() - before - 8;
            EXPECT(header == (round == 0 ? 48 : 28));
        }
    }
}

TEST(messages_in_more_contexts_than_there_are_slots_keep_their_envelopes)
{
    for (unsigned seed = 1; seed <= 10; seed++) {
        Cluster cluster({0, 1}, NetworkModel::adverse(seed));
        std::minstd_rand random(seed);
        std::deque<Message> messages(500);
        for (int number = 0; Message & message : messages) {
            message.envelope = {{random() % 2, random() % 3}, Rank(random() % 2), int(random() % 3)};
            message.sent = number++;
            send_one(cluster, message);
        }
        for (Message& message : messages) {
            receive_one(cluster, message);
        }
    }
}

TEST(a_short_envelope_that_names_no_context_is_an_error)
{
    Cluster cluster({0, 1});
    const struct {
        channel::WireHeader header = {Cluster::token,       0, 0, 0, 0, protocol::eager_short(0),
                                      channel::wire_version};
        std::int64_t tag_and_data = 0;
    } packet;
    cluster.network().inject(1, channel::as_packet(packet));
    EXPECT_CONTAINS(error_of([&] { cluster.run_until_quiet(); }), "a context that it has not named");
}

TEST(packets_that_have_arrived_together_wait_in_the_link_for_their_receives)
{
    Cluster cluster({0, 1});
    std::deque<Message> messages(10);
    for (Message& message : messages) {
        send_one(cluster, message);
    }
    for (Message& message : messages) {
        receive_one(cluster, message);
        EXPECT(cluster[1].unexpected_bytes() == 0);
    }
}

TEST(the_memory_of_an_unexpected_message_serves_the_next_of_its_size)
{
    MessagePool pool;
    for (const Bytes size : {Bytes{0}, Bytes{8}, KiB, KiB + 1, 64 * KiB + 80}) {
        const auto data = payload_of(1, size + 256);
        UnexpectedMessage* first = pool.create({}, std::span(data).last(size));
        pool.destroy(*first);
        UnexpectedMessage* longer = pool.create({}, data);
        UnexpectedMessage* second = pool.create({}, std::span(data).first(size));
        EXPECT(longer != first && second == first && std::ranges::equal(longer->enclosed(), data));
        EXPECT(std::ranges::equal(second->enclosed(), std::span(data).first(size)));
        pool.destroy(*longer);
        pool.destroy(*second);
    }
}

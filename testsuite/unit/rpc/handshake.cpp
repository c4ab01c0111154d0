// The handshake and the encryption, with this test as the network between two connections.
#include "rpc/handshake.hpp"
#include "os/socket.hpp"
#include "rpc/messages.hpp"
#include "testsuite/unit/unit.hpp"
#include "util/error.hpp"

#include <sys/socket.h>

#include <algorithm>

using namespace moor;
using namespace moor::os;
using namespace moor::rpc;

namespace {

constexpr Secret shared_secret = {{1, 2, 3, 4}, Purpose::hub};
constexpr const char* unproved = "does not know the password";
constexpr const char* forged = "damaged or forged";

// One end of a connection, and the wire that leads to it.
struct Tapped {
    explicit Tapped(Role role, const Secret& secret = shared_secret,
                    std::pair<os::Descriptor, os::Descriptor> ends = socket_pair())
        : wire(std::move(ends.first)), end(std::move(ends.second), secret, role)
    {
    }

    // What it has sent since the last look.
    Encoded output()
    {
        end.flush();
        Encoded bytes(64 * KiB);
        bytes.resize(std::max<ssize_t>(0, recv(wire.get(), bytes.data(), bytes.size(), MSG_DONTWAIT)));
        return bytes;
    }

    std::optional<Frame> take(std::span<const std::byte> bytes)
    {
        EXPECT(write(wire.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
        return end.receive();
    }

    std::string refusal_of(std::span<const std::byte> bytes)
    {
        return unit::error_of([&] { take(bytes); });
    }

    Encoded say(const Packet& packet)
    {
        end.send(packet);
        return output();
    }

    os::Descriptor wire;
    Connection end;
};

// Two ends that have finished their handshake, and a recording of it.
struct Conversation {
    Conversation()
    {
        EXPECT(!server.take(challenge));
        response = server.output();
        EXPECT(!client.take(response));
        confirmation = client.output();
        EXPECT(!server.take(confirmation));
    }

    Tapped client{Role::client};
    Tapped server{Role::server};
    Encoded challenge = client.output();
    Encoded response;
    Encoded confirmation;
};

std::string text_of(const std::optional<Frame>& frame)
{
    return frame ? frame->as<Warning>().text : "nothing";
}

bool holds(std::span<const std::byte> bytes, std::span<const std::byte> part)
{
    return std::search(bytes.begin(), bytes.end(), part.begin(), part.end()) != bytes.end();
}

} // namespace

TEST(the_hmac_is_that_of_rfc_4231)
{
    const Digest digest = hmac(std::as_bytes(std::span(std::string_view("Jefe"))),
                               std::as_bytes(std::span(std::string_view("what do ya want for nothing?"))));
    EXPECT(to_versioned_hex(Encoded(reinterpret_cast<const std::byte*>(digest.data()),
                                    reinterpret_cast<const std::byte*>(digest.data() + digest.size())))
               .ends_with("5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"));
}

TEST(messages_pass_both_ways_after_the_handshake_and_the_wire_shows_neither_them_nor_the_password)
{
    Conversation talk;
    const std::string text = "the invitation of a spawned job";
    const Encoded up = talk.client.say(Warning{text});
    const Encoded down = talk.server.say(Warning{text});
    EXPECT(text_of(talk.server.take(up)) == text && text_of(talk.client.take(down)) == text);
    EXPECT(up != down && up != talk.client.say(Warning{text}) &&
           up != Conversation().client.say(Warning{text}));
    for (const Encoded& bytes : {talk.challenge, talk.response, talk.confirmation, up, down}) {
        EXPECT(!holds(bytes, std::as_bytes(std::span(text)).first(8)));
        EXPECT(!holds(bytes, std::as_bytes(std::span(shared_secret.password)).first(8)));
    }
}

TEST(neither_end_sends_a_message_before_the_other_has_proved_itself)
{
    Tapped client(Role::client);
    Tapped server(Role::server);
    const Encoded challenge = client.output();
    EXPECT(client.say(Warning{"early"}).empty() && server.say(Warning{"earlier"}).empty());
    EXPECT(!client.end.has_backlog() && !server.take(challenge));
    const Encoded response = server.output();
    EXPECT(response.size() == challenge.size() && !client.take(response));
    EXPECT(text_of(server.take(client.output())) == "early");
    EXPECT(text_of(client.take(server.output())) == "earlier");
}

TEST(a_server_does_not_answer_another_password_or_another_purpose)
{
    for (const Secret& secret :
         {Secret{{1, 2, 3, 5}, Purpose::hub}, Secret{{1, 2, 3, 4}, Purpose::mpi_port}}) {
        Tapped server(Role::server);
        EXPECT_CONTAINS(server.refusal_of(Tapped(Role::client, secret).output()), unproved);
        EXPECT(server.output().empty());
    }
}

TEST(a_recorded_handshake_convinces_neither_end)
{
    const Conversation recorded;
    Tapped server(Role::server);
    EXPECT(!server.take(recorded.challenge) && server.output() != recorded.response);
    EXPECT_CONTAINS(server.refusal_of(recorded.confirmation), unproved);

    Tapped client(Role::client);
    EXPECT(client.say(Warning{"held"}) != recorded.challenge);
    EXPECT_CONTAINS(client.refusal_of(recorded.response), unproved);
    EXPECT(client.output().empty());
}

TEST(nothing_that_an_end_has_sent_convinces_it_when_it_is_reflected)
{
    Tapped client(Role::client);
    const Encoded challenge = client.output();
    EXPECT_CONTAINS(client.refusal_of(challenge), unproved);

    Tapped server(Role::server);
    EXPECT(!server.take(challenge));
    EXPECT_CONTAINS(server.refusal_of(server.output()), unproved);

    Conversation talk;
    EXPECT_CONTAINS(talk.client.refusal_of(talk.client.say(Warning{"echo"})), forged);
}

TEST(a_change_to_any_byte_in_either_direction_lets_no_message_through)
{
    // Gives whether the client's message has arrived. `position` counts the bytes of the whole exchange.
    const auto arrives = [](std::size_t position) {
        Tapped client(Role::client);
        Tapped server(Role::server);
        client.end.send(Warning{"order"});
        const auto damaged = [&](Encoded bytes) {
            if (position < bytes.size()) {
                bytes[position] ^= std::byte{1};
            }
            position -= bytes.size();
            return bytes;
        };
        try {
            server.take(damaged(client.output()));
            client.take(damaged(server.output()));
            return server.take(damaged(client.output())).has_value();
        } catch (const Error&) {
            return false;
        }
    };
    Conversation talk;
    const std::size_t size = 3 * talk.challenge.size() + talk.client.say(Warning{"order"}).size();
    for (std::size_t position = 0; position <= size; position++) {
        EXPECT(arrives(position) == (position == size));
    }
}

TEST(whoever_relays_the_handshake_can_neither_add_nor_repeat_nor_leave_out_a_message)
{
    const Packet order = Warning{"order"};
    EXPECT_CONTAINS(Conversation().server.refusal_of(order.bytes()), "in clear");
    EXPECT_CONTAINS(Conversation().server.refusal_of(Packet(Kind::encrypted).bytes()), forged);
    EXPECT_CONTAINS(Conversation().server.refusal_of(Conversation().client.say(order)), forged);

    Conversation repeated;
    const Encoded record = repeated.client.say(order);
    EXPECT(text_of(repeated.server.take(record)) == "order");
    EXPECT_CONTAINS(repeated.server.refusal_of(record), forged);

    Conversation shortened;
    shortened.client.say(order);
    EXPECT_CONTAINS(shortened.server.refusal_of(shortened.client.say(order)), forged);
}

TEST(what_is_not_yet_authenticated_cannot_be_long)
{
    const Packet packet = CommitPlan{Encoded(20 * KiB)};
    const auto header = std::span(packet.bytes()).first(8);
    EXPECT_CONTAINS(Tapped(Role::server).refusal_of(header), "beyond the limit");
    EXPECT_CONTAINS(Conversation().server.refusal_of(header), "beyond the limit");
}

TEST(an_encrypted_message_larger_than_the_socket_holds_arrives_whole_and_in_order)
{
    Conversation talk;
    Encoded image(MiB + 1);
    std::ranges::generate(image, [count = 0]() mutable { return static_cast<std::byte>(count++ % 251); });
    talk.server.end.send(CommitPlan{image});
    talk.server.end.send(Warning{"after"});
    EXPECT(talk.server.end.has_backlog());

    std::vector<Frame> frames;
    for (Encoded bytes; !(bytes = talk.server.output()).empty();) {
        for (auto frame = talk.client.take(bytes); frame; frame = talk.client.end.receive()) {
            frames.push_back(std::move(*frame));
        }
    }
    EXPECT(frames.size() == 2 && frames[0].as<CommitPlan>().image == image && text_of(frames[1]) == "after");
}

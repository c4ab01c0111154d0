// The handshake and the encryption, with this test as the network between two connections.
#include "rpc/handshake.hpp"
#include "os/unix_socket.hpp"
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

// One end of a connection, and the socket through which the test sees and supplies its bytes.
struct TappedEnd {
    explicit TappedEnd(Role role, const Secret& secret = shared_secret,
                       std::pair<os::Descriptor, os::Descriptor> ends = socket_pair())
        : wire(std::move(ends.first)), end(std::move(ends.second), secret, role)
    {
    }

    // What this end has sent since the last call.
    Encoded output()
    {
        end.flush();
        Encoded bytes(64 * KiB);
        bytes.resize(std::max<ssize_t>(0, recv(wire.get(), bytes.data(), bytes.size(), MSG_DONTWAIT)));
        return bytes;
    }

    std::optional<Frame> deliver(std::span<const std::byte> bytes)
    {
        EXPECT(write(wire.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
        return end.receive();
    }

    std::string error_on(std::span<const std::byte> bytes)
    {
        return unit::error_of([&] { deliver(bytes); });
    }

    Encoded send(const Packet& packet)
    {
        end.send(packet);
        return output();
    }

    os::Descriptor wire;
    Connection end;
};

// Two ends that have finished their handshake, and a recording of it.
struct Session {
    Session()
    {
        EXPECT(!server.deliver(challenge));
        response = server.output();
        EXPECT(!client.deliver(response));
        confirmation = client.output();
        EXPECT(!server.deliver(confirmation));
    }

    TappedEnd client{Role::client};
    TappedEnd server{Role::server};
    Encoded challenge = client.output();
    Encoded response;
    Encoded confirmation;
};

std::string text_of(const std::optional<Frame>& frame)
{
    return frame ? frame->as<Warning>().text : "nothing";
}

bool contains(std::span<const std::byte> bytes, std::span<const std::byte> part)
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
    Session session;
    const std::string text = "the hub contact of a spawned job";
    const Encoded up = session.client.send(Warning{text});
    const Encoded down = session.server.send(Warning{text});
    EXPECT(text_of(session.server.deliver(up)) == text && text_of(session.client.deliver(down)) == text);
    EXPECT(up != down && up != session.client.send(Warning{text}) &&
           up != Session().client.send(Warning{text}));
    for (const Encoded& bytes : {session.challenge, session.response, session.confirmation, up, down}) {
        EXPECT(!contains(bytes, std::as_bytes(std::span(text)).first(8)));
        EXPECT(!contains(bytes, std::as_bytes(std::span(shared_secret.password)).first(8)));
    }
}

TEST(neither_end_sends_a_message_before_the_other_has_proved_itself)
{
    TappedEnd client(Role::client);
    TappedEnd server(Role::server);
    const Encoded challenge = client.output();
    EXPECT(client.send(Warning{"early"}).empty() && server.send(Warning{"earlier"}).empty());
    EXPECT(!client.end.has_backlog() && !server.deliver(challenge));
    const Encoded response = server.output();
    EXPECT(response.size() == challenge.size() && !client.deliver(response));
    EXPECT(text_of(server.deliver(client.output())) == "early");
    EXPECT(text_of(client.deliver(server.output())) == "earlier");
}

TEST(a_server_does_not_answer_another_password_or_another_purpose)
{
    for (const Secret& secret :
         {Secret{{1, 2, 3, 5}, Purpose::hub}, Secret{{1, 2, 3, 4}, Purpose::mpi_port}}) {
        TappedEnd server(Role::server);
        EXPECT_CONTAINS(server.error_on(TappedEnd(Role::client, secret).output()), unproved);
        EXPECT(server.output().empty());
    }
}

TEST(a_recorded_handshake_convinces_neither_end)
{
    const Session recorded;
    TappedEnd server(Role::server);
    EXPECT(!server.deliver(recorded.challenge) && server.output() != recorded.response);
    EXPECT_CONTAINS(server.error_on(recorded.confirmation), unproved);

    TappedEnd client(Role::client);
    EXPECT(client.send(Warning{"held"}) != recorded.challenge);
    EXPECT_CONTAINS(client.error_on(recorded.response), unproved);
    EXPECT(client.output().empty());
}

TEST(nothing_that_an_end_has_sent_convinces_it_when_it_is_reflected)
{
    TappedEnd client(Role::client);
    const Encoded challenge = client.output();
    EXPECT_CONTAINS(client.error_on(challenge), unproved);

    TappedEnd server(Role::server);
    EXPECT(!server.deliver(challenge));
    EXPECT_CONTAINS(server.error_on(server.output()), unproved);

    Session session;
    EXPECT_CONTAINS(session.client.error_on(session.client.send(Warning{"echo"})), forged);
}

TEST(a_change_to_any_byte_in_either_direction_lets_no_message_through)
{
    // Returns whether the client's message arrives. `position` is the damaged byte, counted over the whole
    // exchange.
    const auto arrives = [](std::size_t position) {
        TappedEnd client(Role::client);
        TappedEnd server(Role::server);
        client.end.send(Warning{"order"});
        const auto damaged = [&](Encoded bytes) {
            if (position < bytes.size()) {
                bytes[position] ^= std::byte{1};
            }
            position -= bytes.size();
            return bytes;
        };
        try {
            server.deliver(damaged(client.output()));
            client.deliver(damaged(server.output()));
            return server.deliver(damaged(client.output())).has_value();
        } catch (const Error&) {
            return false;
        }
    };
    Session session;
    const std::size_t size = 3 * session.challenge.size() + session.client.send(Warning{"order"}).size();
    for (std::size_t position = 0; position <= size; position++) {
        EXPECT(arrives(position) == (position == size));
    }
}

TEST(whoever_relays_the_handshake_can_neither_add_nor_repeat_nor_leave_out_a_message)
{
    const Packet message = Warning{"order"};
    EXPECT_CONTAINS(Session().server.error_on(message.bytes()), "in clear");
    EXPECT_CONTAINS(Session().server.error_on(Packet(Kind::encrypted).bytes()), forged);
    EXPECT_CONTAINS(Session().server.error_on(Session().client.send(message)), forged);

    Session repeated;
    const Encoded record = repeated.client.send(message);
    EXPECT(text_of(repeated.server.deliver(record)) == "order");
    EXPECT_CONTAINS(repeated.server.error_on(record), forged);

    Session shortened;
    shortened.client.send(message);
    EXPECT_CONTAINS(shortened.server.error_on(shortened.client.send(message)), forged);
}

TEST(what_is_not_yet_authenticated_cannot_be_long)
{
    const Packet packet = CommitPlan{Encoded(20 * KiB)};
    const auto header = std::span(packet.bytes()).first(8);
    EXPECT_CONTAINS(TappedEnd(Role::server).error_on(header), "beyond the limit");
    EXPECT_CONTAINS(Session().server.error_on(header), "beyond the limit");
}

TEST(an_encrypted_message_larger_than_the_socket_holds_arrives_whole_and_in_order)
{
    Session session;
    Encoded image(MiB + 1);
    std::ranges::generate(image, [count = 0]() mutable { return static_cast<std::byte>(count++ % 251); });
    session.server.end.send(CommitPlan{image});
    session.server.end.send(Warning{"after"});
    EXPECT(session.server.end.has_backlog());

    std::vector<Frame> frames;
    for (Encoded bytes; !(bytes = session.server.output()).empty();) {
        for (auto frame = session.client.deliver(bytes); frame; frame = session.client.end.receive()) {
            frames.push_back(std::move(*frame));
        }
    }
    EXPECT(frames.size() == 2 && frames[0].as<CommitPlan>().image == image && text_of(frames[1]) == "after");
}

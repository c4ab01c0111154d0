#include "rpc/messages.hpp"

#include "os/mapping.hpp"
#include "os/unix_socket.hpp"
#include "testsuite/unit/unit.hpp"

#include <random>

using namespace moor;
using namespace moor::os;
using namespace moor::rpc;

namespace {

void write_bytes(const os::Descriptor& socket, std::span<const std::byte> bytes)
{
    EXPECT(write(socket.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
}

} // namespace

TEST(messages_survive_being_cut_at_any_places)
{
    std::mt19937 random(1);
    std::vector<std::string> sent;
    Encoded stream;
    for (int count = 0; count < 300; count++) {
        sent.emplace_back(random() % 3 == 0 ? random() % 20000 : random() % 10, 'a' + count % 26);
        const Packet packet = Abort{count, sent.back()};
        stream.insert(stream.end(), packet.bytes().begin(), packet.bytes().end());
    }

    auto [near, far] = socket_pair();
    Connection reader(std::move(far));
    std::vector<std::string> received;
    for (std::span<const std::byte> rest = stream; !rest.empty();) {
        const std::size_t size = std::min<std::size_t>(rest.size(), 1 + random() % (random() % 2 ? 9 : 9000));
        write_bytes(near, rest.first(size));
        rest = rest.subspan(size);
        while (const auto frame = reader.receive()) {
            received.push_back(frame->as<Abort>().text);
        }
    }
    EXPECT(received == sent);
    EXPECT(!reader.is_closed());
}

TEST(a_message_larger_than_the_socket_holds_is_queued_and_so_is_a_file)
{
    auto [near, far] = socket_pair();
    Connection writer(std::move(near));
    Connection reader(std::move(far));
    const Encoded image(4 * MiB, std::byte{7});
    writer.send(CommitPlan{image});
    writer.send(Kind::plan_file, os::create_sealed_memfd(std::span(image).first(5)));
    EXPECT(writer.has_backlog());

    std::vector<Frame> frames;
    while (frames.size() < 2) {
        writer.flush();
        if (auto frame = reader.receive()) {
            frames.push_back(std::move(*frame));
        }
    }
    EXPECT(frames[0].as<CommitPlan>().image == image);
    EXPECT(frames[1].kind == Kind::plan_file);
    const os::Descriptor file = reader.take_file();
    EXPECT(os::Mapping::read_only(file).size() == 5);
    EXPECT(write(file.get(), "x", 1) < 0);
}

TEST(the_last_message_is_read_before_the_end_of_the_stream)
{
    auto [near, far] = socket_pair();
    Connection reader(std::move(far));
    Connection(std::move(near)).send(Kind::goodbye);
    reader.send(Kind::fence_complete); // the peer has closed, which must not raise SIGPIPE
    const auto last = reader.receive();
    EXPECT(last && last->kind == Kind::goodbye);
    EXPECT(!reader.receive() && reader.is_closed());
}

TEST(a_message_of_another_release_is_refused_with_an_explanation)
{
    auto [near, far] = socket_pair();
    Encoded bytes = Packet(Kind::hello).bytes();
    bytes[0] = std::byte{99};
    write_bytes(near, bytes);
    Connection reader(std::move(far));
    EXPECT_CONTAINS(unit::error_of([&] { reader.receive(); }), "protocol 99");
}

TEST(a_long_message_from_an_untrusted_peer_is_refused_by_its_header)
{
    auto [near, far] = socket_pair();
    write_bytes(near, std::span(Packet(CommitPlan{Encoded(MiB)}).bytes()).first(16));
    Connection reader(std::move(far), Connection::untrusted_limit);
    EXPECT_CONTAINS(unit::error_of([&] { reader.receive(); }), "beyond the limit");
}

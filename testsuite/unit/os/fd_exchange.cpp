#include "os/fd_exchange.hpp"

#include "os/mapping.hpp"
#include "os/random.hpp"
#include "os/unix_socket.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::os;

namespace {

struct TestListener {
    std::string name = "moor/test/" + std::to_string(random_number());
    Descriptor socket = listen_abstract(name);
};

bool share_memory(const Descriptor& one, const Descriptor& other)
{
    const Mapping written = Mapping::shared(one);
    written.data()[0] = std::byte{42};
    return Mapping::shared(other).data()[0] == std::byte{42};
}

} // namespace

TEST(every_waiting_receiver_gets_the_served_memfd)
{
    const TestListener owner;
    const Descriptor file = create_memfd(4 * KiB);
    const Descriptor first = connect_abstract(owner.name);
    const Descriptor second = connect_abstract(owner.name);
    EXPECT(!receive_fd(first));
    serve_fd(owner.socket, file);
    EXPECT(share_memory(file, receive_fd(first)) && share_memory(file, receive_fd(second)));
}

TEST(a_receiver_gets_nothing_from_an_owner_that_has_no_file)
{
    const TestListener owner;
    const Descriptor receiver = connect_abstract(owner.name);
    serve_fd(owner.socket, {});
    EXPECT(!receive_fd(receiver));
}

TEST(a_pushed_memfd_arrives_after_its_sender_has_closed_everything)
{
    const TestListener receiver;
    EXPECT(!accept_fd(receiver.socket));
    send_fd(connect_abstract(receiver.name), create_memfd(8 * KiB));
    EXPECT(Mapping::shared(accept_fd(receiver.socket)).size() == 8 * KiB);
}

TEST(a_message_without_its_descriptor_is_an_error)
{
    const auto ends = socket_pair();
    send_fd(ends.first, {});
    EXPECT_CONTAINS(unit::error_of([&] { receive_fd(ends.second); }), "ulimit -n");
}

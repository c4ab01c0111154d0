// What MPI_Comm_join writes to and reads from the program's socket.
#include "dpm/connect.hpp"
#include "os/unix_socket.hpp"
#include "testsuite/unit/support/cluster.hpp"
#include "testsuite/unit/unit.hpp"

#include <sys/socket.h>

using namespace moor;

TEST(a_join_moves_256_bytes_each_way_so_that_programs_of_different_abis_agree)
{
    unit::Cluster cluster({0});
    const auto [ours, theirs] = os::socket_pair();
    const dpm::PortName own_name = {1};
    std::string incoming = dpm::PortName{2}.text();
    incoming.resize(256);
    incoming += "x"; // the program's own data
    EXPECT(send(theirs.get(), incoming.data(), incoming.size(), 0) == 257);

    EXPECT(dpm::exchange_port_names(cluster[0], ours.get(), own_name).id == 2);

    char bytes[2048] = {};
    EXPECT(recv(theirs.get(), bytes, sizeof bytes, MSG_DONTWAIT) == 256 && own_name.text() == bytes);
    EXPECT(recv(ours.get(), bytes, sizeof bytes, MSG_DONTWAIT) == 1 && bytes[0] == 'x');
}

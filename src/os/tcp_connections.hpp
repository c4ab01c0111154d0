// The TCP sockets that another library in this process has opened: finding them, reading the kernel's counts
// for them, and resetting them.
#pragma once

#include "util/clock.hpp"
#include "util/ip_address.hpp"

#include <cstdint>
#include <optional>
#include <vector>

namespace moor::os {

struct TcpCounts {
    std::uint64_t bytes_written = 0; // by the process
    std::uint64_t bytes_acked = 0;   // by the other node's kernel
    std::uint64_t bytes_received = 0;
    std::uint32_t segments_sent = 0;
    std::uint32_t segments_resent = 0;
    Duration window_limited = {}; // for so long, the other process had not read enough
};

// It does not own the descriptor, which may have been closed and reused since it was listed.
struct TcpSocket {
    int descriptor = -1;
    std::uint64_t cookie = 0; // the kernel's name for the socket
    SocketAddress local;
    SocketAddress remote; // empty unless it has connected, or is trying to

    bool is_open() const;

    // Call these only if it is open. Both take effect even if a child process has a copy of the descriptor.
    void reset() const; // the owner then gets ECONNRESET
    void stop_listening() const;

    TcpCounts counts() const;
};

std::vector<TcpSocket> list_tcp_sockets();

} // namespace moor::os

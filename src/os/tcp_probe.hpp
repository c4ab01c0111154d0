// Tests a network path by attempting TCP connections over it.
#pragma once

#include "os/tcp_socket.hpp"

namespace moor::os {

// The remote kernel accepts or refuses a connection even if the remote process is busy, stopped or short of
// CPU time. Either answer shows that the path works.
class TcpProbe {
public:
    enum class Answer { none, accepted, refused };

    TcpProbe(SocketAddress target, SocketAddress source);

    // Returns each answer once, and never blocks. It starts a new attempt twice a second, because TCP's own
    // retries back off.
    Answer poll_answer();

private:
    void start_attempt();

    SocketAddress target_;
    SocketAddress source_;
    ConnectAttempt attempt_;
    Instant attempt_started_;
};

} // namespace moor::os

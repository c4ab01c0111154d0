#include "os/tcp_probe.hpp"

#include <poll.h>

#include <cerrno>

namespace moor::os {

TcpProbe::TcpProbe(SocketAddress target, SocketAddress source)
    : target_(std::move(target)), source_(std::move(source))
{
    start_attempt();
}

void TcpProbe::start_attempt()
{
    attempt_ = begin_connecting(target_, source_);
    attempt_started_ = Clock::now();
}

TcpProbe::Answer TcpProbe::poll_answer()
{
    Answer answer = Answer::none;
    pollfd writable = {attempt_.socket.get(), POLLOUT, 0};
    if (attempt_.error != 0 || (attempt_.socket && poll(&writable, 1, 0) > 0)) {
        const int error = attempt_.error != 0 ? attempt_.error : connection_error(attempt_.socket);
        answer = error == 0 ? Answer::accepted : error == ECONNREFUSED ? Answer::refused : Answer::none;
        attempt_ = {};
    }
    if (Clock::now() - attempt_started_ >= std::chrono::milliseconds(500)) {
        start_attempt();
    }
    return answer;
}

} // namespace moor::os

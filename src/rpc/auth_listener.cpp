#include "rpc/auth_listener.hpp"

#include "os/rlimits.hpp"
#include "util/error.hpp"

#include <sys/resource.h>

namespace moor::rpc {
namespace {

constexpr auto time_to_say_hello = std::chrono::seconds(30);
constexpr auto time_in_a_crowd = std::chrono::seconds(2);

std::optional<Hello> read_hello(const Frame& frame)
{
    try {
        return frame.kind == Kind::hello ? std::optional(frame.as<Hello>()) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

} // namespace

AuthListener::AuthListener(os::EventLoop& loop, const Secret& secret, Handler admitted)
    : loop_(loop), secret_(secret), admitted_(std::move(admitted))
{
}

void AuthListener::listen(os::Descriptor socket)
{
    listeners_.emplace_back(loop_, std::move(socket),
                            [this](os::Descriptor peer) { receive_stranger(std::move(peer)); });
}

void AuthListener::close()
{
    listeners_.clear();
    strangers_.clear();
}

void AuthListener::receive_stranger(os::Descriptor socket)
{
    const auto stranger = strangers_.emplace(strangers_.end());
    stranger->line = std::make_unique<AsyncConnection>(
        loop_, Connection(std::move(socket), secret_, Role::server),
        AsyncConnection::Handlers{[this, stranger](const Frame& frame) { examine(stranger, frame); },
                                  [this, stranger](const std::string&) { strangers_.erase(stranger); }});
    stranger->deadline =
        loop_.after(time_for_next_stranger(), [this, stranger] { strangers_.erase(stranger); });
}

// Silent callers cannot keep more than half of the descriptors for as long as an agent tries to get in.
Duration AuthListener::time_for_next_stranger() const
{
    return strangers_.size() > os::own_limit(RLIMIT_NOFILE).soft / 2 ? time_in_a_crowd : time_to_say_hello;
}

void AuthListener::examine(Strangers::iterator stranger, const Frame& frame)
{
    std::unique_ptr<AsyncConnection> line = std::move(stranger->line);
    strangers_.erase(stranger);
    if (std::optional<Hello> hello = read_hello(frame)) {
        admitted_(std::move(*hello), std::move(line));
    }
}

} // namespace moor::rpc

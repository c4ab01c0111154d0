#include "boot/gate.hpp"

#include "base/error.hpp"
#include "boot/limits.hpp"

#include <sys/resource.h>

namespace moor::boot {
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

Gate::Gate(Loop& loop, const Secret& secret, Handler admitted)
    : loop_(loop), secret_(secret), admitted_(std::move(admitted))
{
}

void Gate::listen(Descriptor socket)
{
    listeners_.emplace_back(loop_, std::move(socket),
                            [this](Descriptor peer) { receive_stranger(std::move(peer)); });
}

void Gate::close()
{
    listeners_.clear();
    strangers_.clear();
}

void Gate::receive_stranger(Descriptor socket)
{
    const auto stranger = strangers_.emplace(strangers_.end());
    stranger->line = std::make_unique<Line>(
        loop_, Connection(std::move(socket), secret_, Role::server),
        Line::Handlers{[this, stranger](const Frame& frame) { examine(stranger, frame); },
                       [this, stranger](const std::string&) { strangers_.erase(stranger); }});
    stranger->deadline =
        loop_.after(time_for_next_stranger(), [this, stranger] { strangers_.erase(stranger); });
}

// Silent callers cannot keep more than half of the descriptors for as long as an agent tries to get in.
Duration Gate::time_for_next_stranger() const
{
    return strangers_.size() > own_limit(RLIMIT_NOFILE).soft / 2 ? time_in_a_crowd : time_to_say_hello;
}

void Gate::examine(Strangers::iterator stranger, const Frame& frame)
{
    std::unique_ptr<Line> line = std::move(stranger->line);
    strangers_.erase(stranger);
    if (std::optional<Hello> hello = read_hello(frame)) {
        admitted_(std::move(*hello), std::move(line));
    }
}

} // namespace moor::boot

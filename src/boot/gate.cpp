#include "boot/gate.hpp"

#include "base/error.hpp"

namespace moor::boot {
namespace {

constexpr auto time_to_say_hello = std::chrono::seconds(30);

std::optional<Hello> read_hello(const Frame& frame)
{
    try {
        return frame.kind == Kind::hello ? std::optional(frame.as<Hello>()) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

} // namespace

Gate::Gate(Loop& loop, const Password& password, Handler admitted)
    : loop_(loop), password_(password), admitted_(std::move(admitted))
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
        loop_, Connection(std::move(socket), Connection::stranger_limit),
        Line::Handlers{[this, stranger](const Frame& frame) { examine(stranger, frame); },
                       [this, stranger](const std::string&) { strangers_.erase(stranger); }});
    stranger->deadline = loop_.after(time_to_say_hello, [this, stranger] { strangers_.erase(stranger); });
}

void Gate::examine(Strangers::iterator stranger, const Frame& frame)
{
    std::unique_ptr<Line> line = std::move(stranger->line);
    strangers_.erase(stranger);
    if (std::optional<Hello> hello = read_hello(frame); hello && hello->password == password_) {
        admitted_(std::move(*hello), std::move(line));
    }
}

} // namespace moor::boot

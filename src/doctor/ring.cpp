#include "doctor/ring.hpp"

#include "prober/pattern.hpp"
#include "rma/create.hpp"

#include <fmt/core.h>

namespace moor::doctor {

void Ring::barrier()
{
    rma::barrier(comm_);
}

// The serial numbers are far above any that Engine::new_context reaches in this short job.
comm::Comm Ring::duplicate_comm()
{
    constexpr std::uint64_t first_serial = std::uint64_t{1} << 32;
    return comm_.duplicate(
        {comm_.context().origin, first_serial + duplicates_++ * engine::Context::subcontexts});
}

void Ring::start_send(engine::Transfer& send, const datatype::Buffer& buffer, engine::SendMode mode)
{
    engine().start_send(send, comm_.peer(next()), {comm_.context(), rank(), 0}, buffer, mode);
}

void Ring::start_receive(engine::Transfer& receive, const datatype::Buffer& buffer)
{
    engine().start_receive(receive, incoming(), buffer);
}

std::uint64_t Ring::seed_of(Rank owner, int number) const
{
    return (static_cast<std::uint64_t>(owner) * 64 + step_) * 1024 + number;
}

Message Ring::message_of(Rank owner, int number, Bytes size) const
{
    Message message(size);
    prober::fill_pattern(message, seed_of(owner, number));
    return message;
}

void Ring::expect_message(std::span<const std::byte> data, Rank owner, int number)
{
    if (const auto offset = prober::find_mismatch(data, seed_of(owner, number))) {
        note_error(fmt::format("byte {} of {} is wrong in message {} from rank {}", *offset, data.size(),
                               number, owner));
    }
}

void Ring::expect_received(const engine::Transfer& receive, std::span<const std::byte> data, int number)
{
    engine().wait(receive);
    if (receive.status.outcome != engine::Outcome::success || receive.status.size != std::ssize(data)) {
        note_error(fmt::format("message {} from rank {} has {} bytes, not {}", number, previous(),
                               std::max(receive.status.size, receive.status.sent_size), data.size()));
    }
    expect_message(data, previous(), number);
}

void Ring::note_error(const std::string& text)
{
    error_ = error_.empty() ? text : error_;
}

std::string Ring::take_error()
{
    step_++;
    return std::exchange(error_, "");
}

} // namespace moor::doctor

#include "io/agreement.hpp"

#include "coll/pending.hpp"
#include "io/fault.hpp"

namespace moor::io {
namespace {

struct ErrorMessage {
    Fault::Kind kind = Fault::Kind::other;
    char text[1020] = {};
};

ErrorMessage message_of(const std::exception_ptr& exception)
{
    ErrorMessage message;
    try {
        std::rethrow_exception(exception);
    } catch (const std::exception& error) {
        if (const auto* fault = dynamic_cast<const Fault*>(&error)) {
            message.kind = fault->kind;
        }
        std::string_view(error.what()).copy(message.text, sizeof message.text - 1);
    }
    return message;
}

} // namespace

coll::Task allreduce_min(coll::Exchange& exchange, std::span<std::int64_t> numbers)
{
    const coll::Operands operands = {numbers.data(), numbers.data(), std::ssize(numbers)};
    const coll::Reduction least(datatype::Operation::min, layout_of(datatype::Element::int64));
    const coll::Task reducing = coll::allreduce(exchange, operands, least);
    co_await reducing;
}

coll::Task DeferredError::share(coll::Exchange& exchange)
{
    const comm::Comm& comm = exchange.comm();
    std::int64_t failed_rank = first_ ? comm.rank() : comm.size();
    const coll::Task reducing = allreduce_min(exchange, {&failed_rank, 1});
    co_await reducing;
    if (exchange.has_failed()) {
        attempt([] {
            throw_fault(Fault::Kind::not_same, "the ranks are not all in the same call on this file");
        });
        co_return;
    }
    if (failed_rank == comm.size()) {
        co_return;
    }

    ErrorMessage message = failed_rank == comm.rank() ? message_of(first_) : ErrorMessage();
    const coll::Buffer bytes = datatype::plain_bytes(&message, sizeof message);
    const coll::Task broadcasting = coll::broadcast(exchange, bytes, static_cast<Rank>(failed_rank));
    co_await broadcasting;
    attempt(
        [&] { throw_fault(message.kind, "at rank {}, {}", failed_rank, std::string_view(message.text)); });
}

void DeferredError::rethrow() const
{
    coll::Task::throw_if_network_failed();
    if (first_) {
        std::rethrow_exception(first_);
    }
}

void DeferredError::share_and_rethrow(comm::Comm& comm)
{
    coll::run(comm, [this](coll::Exchange& exchange) { return share(exchange); });
    rethrow();
}

void require_same(comm::Comm& comm, std::string_view name, std::int64_t value)
{
    std::int64_t bounds[] = {value, ~value};
    if (coll::run(comm, allreduce_min, std::span(bounds)) || bounds[0] != ~bounds[1]) {
        throw_fault(Fault::Kind::not_same, "{} is not the same at all ranks", name);
    }
}

} // namespace moor::io

#include "io/agreement.hpp"

#include "coll/pending.hpp"
#include "io/fault.hpp"

namespace moor::io {
namespace {

struct Notice {
    Fault::Kind kind = Fault::Kind::other;
    char text[1020] = {};
};

Notice notice_of(const std::exception_ptr& trouble)
{
    Notice notice;
    try {
        std::rethrow_exception(trouble);
    } catch (const std::exception& error) {
        if (const auto* fault = dynamic_cast<const Fault*>(&error)) {
            notice.kind = fault->kind;
        }
        std::string_view(error.what()).copy(notice.text, sizeof notice.text - 1);
    }
    return notice;
}

} // namespace

coll::Task find_least(coll::Exchange& exchange, std::span<std::int64_t> numbers)
{
    const coll::Operands operands = {numbers.data(), numbers.data(), std::ssize(numbers)};
    const coll::Reduction least(datatype::Operation::min, layout_of(datatype::Element::int64));
    const coll::Task reducing = coll::allreduce(exchange, operands, least);
    co_await reducing;
}

coll::Task DeferredError::share(coll::Exchange& exchange)
{
    const comm::Comm& team = exchange.comm();
    std::int64_t culprit = first_ ? team.rank() : team.size();
    const coll::Task voting = find_least(exchange, {&culprit, 1});
    co_await voting;
    if (exchange.has_failed()) {
        attempt([] { refuse(Fault::Kind::not_same, "the ranks are not all in the same call on this file"); });
        co_return;
    }
    if (culprit == team.size()) {
        co_return;
    }

    Notice notice = culprit == team.rank() ? notice_of(first_) : Notice();
    const coll::Buffer bytes = datatype::plain_bytes(&notice, sizeof notice);
    const coll::Task telling = coll::broadcast(exchange, bytes, static_cast<Rank>(culprit));
    co_await telling;
    attempt([&] { refuse(notice.kind, "at rank {}, {}", culprit, std::string_view(notice.text)); });
}

void DeferredError::rethrow() const
{
    coll::Task::throw_if_network_failed();
    if (first_) {
        std::rethrow_exception(first_);
    }
}

void DeferredError::settle(comm::Comm& team)
{
    coll::run(team, [this](coll::Exchange& exchange) { return share(exchange); });
    rethrow();
}

void require_same(comm::Comm& team, std::string_view name, std::int64_t value)
{
    std::int64_t bounds[] = {value, ~value};
    if (coll::run(team, find_least, std::span(bounds)) || bounds[0] != ~bounds[1]) {
        refuse(Fault::Kind::not_same, "{} is not the same at all ranks", name);
    }
}

} // namespace moor::io

#include "coll/context_id.hpp"

#include "coll/collectives.hpp"
#include "engine/engine.hpp"

namespace moor::coll {
namespace {

// FNV-1a with 128 bits. Every rank must get the same value, whichever C++ library it was built with.
class Digest {
public:
    void add(std::string_view bytes)
    {
        for (const char byte : bytes) {
            value_ = (value_ ^ static_cast<unsigned char>(byte)) * prime;
        }
    }

    void add(std::uint64_t number) { add({reinterpret_cast<const char*>(&number), sizeof number}); }

    std::uint64_t low() const { return static_cast<std::uint64_t>(value_); }
    std::uint64_t high() const { return static_cast<std::uint64_t>(value_ >> 64); }

private:
    static constexpr __uint128_t prime = (__uint128_t{1} << 88) + 0x13b;

    __uint128_t value_ = (__uint128_t{0x6c62272e07bb0142} << 64) + 0x62b821756295c58d;
};

Task share_between_groups(Exchange& exchange, engine::Context* context)
{
    const Task arriving = barrier(exchange);
    co_await arriving;

    const comm::Comm& team = exchange.comm();
    const Buffer bytes = datatype::plain_bytes(context, sizeof *context);
    if (team.rank() == 0 && team.is_low_group()) {
        *context = team.engine().new_context();
        exchange.send(in_remote_group(0), bytes);
    } else if (team.rank() == 0) {
        exchange.receive(in_remote_group(0), bytes);
    }
    co_await exchange;

    const Task telling = broadcast_intra(exchange, bytes, 0);
    co_await telling;
}

} // namespace

Task allocate_context(Exchange& exchange, engine::Context* context)
{
    const comm::Comm& team = exchange.comm();
    if (team.is_inter()) {
        const Task sharing = share_between_groups(exchange, context);
        co_await sharing;
        co_return;
    }
    // An allreduce takes no more rounds than a barrier. All ranks but one contribute zeros.
    *context = team.rank() == 0 ? team.engine().new_context() : engine::Context();
    const Reduction either(datatype::Operation::bitwise_or, layout_of(datatype::Element::uint8));
    const Task sharing = allreduce(exchange, {context, context, sizeof *context}, either);
    co_await sharing;
}

engine::Context derived_context(const engine::Engine& engine, const comm::Group& group,
                                engine::Context parent, std::string_view purpose)
{
    Digest digest;
    digest.add(purpose);
    for (Rank rank = 0; rank < group.size(); rank++) {
        const ProcessName name = engine.jobs().name_of(group.peer(rank));
        digest.add(static_cast<std::uint64_t>(name.rank));
        digest.add(static_cast<std::uint64_t>(name.job));
    }
    digest.add(parent.serial);
    digest.add(parent.origin);

    // No engine counts as far as the top bit.
    constexpr std::uint64_t top_bit = std::uint64_t{1} << 63;
    return {digest.low(), (digest.high() | top_bit) & ~(engine::Context::subcontexts - 1)};
}

} // namespace moor::coll

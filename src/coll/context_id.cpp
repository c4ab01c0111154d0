#include "coll/context_id.hpp"

#include "coll/collectives.hpp"
#include "engine/engine.hpp"

namespace moor::coll {
namespace {

// FNV-1a with 128 bits. Every rank must get the same value, whichever C++ library it was built with.
class Fnv128 {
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

Task allocate_context_inter(Exchange& exchange, engine::Context* context)
{
    const Task arriving = barrier(exchange);
    co_await arriving;

    const comm::Comm& comm = exchange.comm();
    const Buffer bytes = datatype::plain_bytes(context, sizeof *context);
    if (comm.rank() == 0 && comm.is_low_group()) {
        *context = comm.engine().new_context();
        exchange.send(in_remote_group(0), bytes);
    } else if (comm.rank() == 0) {
        exchange.receive(in_remote_group(0), bytes);
    }
    co_await exchange;

    const Task broadcasting = broadcast_intra(exchange, bytes, 0);
    co_await broadcasting;
}

} // namespace

Task allocate_context(Exchange& exchange, engine::Context* context)
{
    const comm::Comm& comm = exchange.comm();
    if (comm.is_inter()) {
        const Task sharing = allocate_context_inter(exchange, context);
        co_await sharing;
        co_return;
    }
    // An allreduce takes no more rounds than a barrier. All ranks but one contribute zeros.
    *context = comm.rank() == 0 ? comm.engine().new_context() : engine::Context();
    const Reduction either(datatype::Operation::bitwise_or, layout_of(datatype::Element::uint8));
    const Task sharing = allreduce(exchange, {context, context, sizeof *context}, either);
    co_await sharing;
}

engine::Context derived_context(const engine::Engine& engine, const comm::Group& group,
                                engine::Context parent, std::string_view purpose)
{
    Fnv128 hash;
    hash.add(purpose);
    for (Rank rank = 0; rank < group.size(); rank++) {
        const ProcessName name = engine.jobs().name_of(group.peer(rank));
        hash.add(static_cast<std::uint64_t>(name.rank));
        hash.add(static_cast<std::uint64_t>(name.job));
    }
    hash.add(parent.serial);
    hash.add(parent.origin);

    // An engine's serial numbers never reach the top bit.
    constexpr std::uint64_t top_bit = std::uint64_t{1} << 63;
    return {hash.low(), (hash.high() | top_bit) & ~(engine::Context::subcontexts - 1)};
}

} // namespace moor::coll

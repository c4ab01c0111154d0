#include "rma/nic_atomics.hpp"

#include <algorithm>
#include <memory>

namespace moor::rma {
namespace {

// Locks need these on words. With them on every size, the NIC can do any accumulate.
bool has_basic_atomics(const engine::Engine& engine, std::uint8_t size)
{
    using enum AtomicKind::Operator;
    return std::ranges::all_of(std::array{read, sum, compare_swap}, [&](AtomicKind::Operator operation) {
        return engine.has_atomic({operation, AtomicKind::Type::unsigned_integer, size});
    });
}

} // namespace

NicUse NicAtomics::offer(const comm::Comm& comm, const WindowArgs& args)
{
    const engine::Engine& engine = comm.engine();
    if (args.nic_use == NicUse::none || args.flavour == Flavour::shared || !has_basic_atomics(engine, 8)) {
        return NicUse::none;
    }
    bool uses_network = false;
    for (Rank rank = 0; rank < comm.size(); rank++) {
        if (engine.is_foreign(comm.peer(rank))) {
            return NicUse::none;
        }
        uses_network |= !engine.shares_memory_with(comm.peer(rank));
    }
    if (!uses_network) {
        return NicUse::none;
    }
    const bool can_accumulate = is_for_nic(args) && has_basic_atomics(engine, 4) &&
                                has_basic_atomics(engine, 2) && has_basic_atomics(engine, 1);
    return can_accumulate ? args.nic_use : NicUse::locks;
}

NicUse NicAtomics::exchange_keys(NicUse use, const void* name, std::span<std::byte> memory)
{
    Keys own;
    const auto words = engine().export_for_atomics(this, std::as_writable_bytes(std::span(lock_words_)));
    own.lock_words = words.value_or(engine::RemoteAddress());
    use = words ? use : NicUse::none;
    if (use == NicUse::accumulates && !memory.empty()) {
        const auto start = engine().export_for_atomics(name, memory);
        own.memory = start.value_or(engine::RemoteAddress());
        own.misalignment = static_cast<std::int32_t>(reinterpret_cast<std::uintptr_t>(memory.data()) % 8);
        use = start ? use : NicUse::locks;
    }
    own.use = static_cast<std::int32_t>(use);

    keys_ = allgather_values(comm_, own);
    use = static_cast<NicUse>(std::ranges::min(keys_, {}, &Keys::use).use);
    if (use == NicUse::none) {
        engine().revoke_memory(this);
    }
    return use;
}

void NicAtomics::watch_paths(std::function<Holdings()> holdings, Handover::Done on_handover)
{
    holdings_ = std::move(holdings);
    on_handover_ = std::move(on_handover);
    handover_.listen([this] { stop(); });

    watch_.owner = this;
    watch_.is_internal = true;
    watch_.on_done = [](engine::Request& request) { static_cast<Watch&>(request).owner->stop(); };
    engine().watch_atomics(watch_);
}

void NicAtomics::stop()
{
    if (state_ == State::active) {
        state_ = State::draining;
        handover_.announce_stop();
        hand_over_if_drained();
    }
}

void NicAtomics::hand_over_if_drained()
{
    if (state_ != State::draining || !is_idle()) {
        return;
    }
    state_ = State::handing_over;
    handover_.start(holdings_(), [this](std::int32_t holders) {
        state_ = State::handed_over;
        on_handover_(holders);
    });
}

// Another member may have stopped, with the news still on its way. So all take part in a handover now.
void NicAtomics::close()
{
    end_watch();
    engine().wait_until([&] { return watch_.done && state_ == State::handed_over; });
    engine().revoke_memory(this);
}

void NicAtomics::wait_for_handover()
{
    engine().wait_until([&] { return state_ == State::handed_over; });
}

engine::RemoteAddress NicAtomics::lock_word(Rank target, std::size_t index) const
{
    const engine::RemoteAddress& first = keys_[target].lock_words;
    return {first.key, first.address + index * sizeof(std::uint64_t)};
}

engine::RemoteAddress NicAtomics::memory_at(Rank target, Bytes offset) const
{
    const engine::RemoteAddress& first = keys_[target].memory;
    return {first.key, first.address + offset};
}

bool NicAtomics::start(Rank target, AtomicOp op, const Callback& callback)
{
    const auto old_value = std::make_shared<std::uint64_t>();
    op.old_value = old_value.get();
    const auto on_done = [this, old_value, callback](Bytes size) {
        in_flight_--;
        callback(size != 0 ? std::optional(*old_value) : std::nullopt);
        if (size ==
            0) { // the watch may complete later, and no other operation may follow one that is in doubt
            stop();
        }
        hand_over_if_drained();
    };
    bool has_started = false;
    engine().wait_until([&] {
        has_started = has_started || (is_active() && messages_.try_rma(target, op, on_done));
        return has_started || !is_active();
    });
    in_flight_ += has_started ? 1 : 0;
    return has_started;
}

} // namespace moor::rma

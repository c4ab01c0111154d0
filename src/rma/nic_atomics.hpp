// A window's use of the atomic operations of its members' NICs.
//
// A NIC's atomics exclude neither a CPU's nor another NIC's. So the members agree at creation on what goes by
// the NIC, and all of them then use the target's endpoint on the first rail: its local peers too, and the
// target itself.
//
//   State         Event                                    Action
//   active        a path of this member's begins a repair, starts no more atomics, and tells its neighbours
//                 or a neighbour has stopped
//   draining      its last atomic completes or is aborted  joins the Handover
//   handing over  every member has joined that             the CPUs' locks take over the holders
//   handed over                                            everything goes by shared memory or messages
//
// Members stop at different times, but no CPU grants a lock or applies an accumulate before all have drained.
//
// A repair may abort an operation, and nothing shows whether the NIC has done it. That does not matter for
// locks, whose words are abandoned: each member knows which locks it holds. It does for accumulates, so these
// use the NIC only if the window's hints say so.
#pragma once

#include "rma/create.hpp"
#include "rma/handover.hpp"

#include <array>
#include <optional>

namespace moor::rma {

using engine::AtomicKind;
using engine::AtomicOp;

class NicAtomics {
public:
    static constexpr std::size_t lock_word_count = 3;

    // Gets the old value, in the first bytes of the word. It gets none if a repair has aborted the
    // operation.
    using Callback = std::function<void(std::optional<std::uint64_t>)>;

    // The most that this member allows and can do.
    static NicUse offer(const comm::Comm& comm, const WindowArgs& args);

    NicAtomics(comm::Comm& comm, comm::AsyncMessages& messages)
        : comm_(comm), messages_(messages), handover_(comm, messages)
    {
    }

    // Collective. Returns less than `use` if some member cannot export its memory. The caller revokes `name`.
    NicUse exchange_keys(NicUse use, const void* name, std::span<std::byte> memory);

    // Call it once, after `exchange_keys`.
    void watch_paths(std::function<Holdings()> holdings, Handover::Done on_handover);

    // Has the same effect as a repair of one of this member's paths.
    void end_watch() { engine().end_watch(watch_); }

    // Collective. No member may have an operation under way, or start another.
    void close();

    engine::Engine& engine() const { return comm_.engine(); }
    Rank members() const { return comm_.size(); }
    bool is_active() const { return state_ == State::active; }
    bool is_idle() const { return in_flight_ == 0; }
    void wait_for_handover();

    engine::RemoteAddress lock_word(Rank target, std::size_t index) const;
    engine::RemoteAddress memory_at(Rank target, Bytes offset) const;

    // Equals the address of that byte in the target's memory, modulo 8.
    Bytes aligned_offset(Rank target, Bytes offset) const { return offset + keys_[target].misalignment; }

    // Blocks while the link is busy. Returns false, having done nothing, if the NIC is no longer active.
    bool start(Rank target, AtomicOp op, const Callback& callback);

private:
    enum class State : std::uint8_t { active, draining, handing_over, handed_over };

    struct Keys {
        engine::RemoteAddress lock_words;
        engine::RemoteAddress memory;
        std::int32_t misalignment = 0; // of the segment's base
        std::int32_t use = 0;
    };

    struct Watch : engine::Transfer {
        NicAtomics* owner = nullptr;
    };

    void stop();
    void hand_over_if_drained();

    comm::Comm& comm_;
    comm::AsyncMessages& messages_;
    Handover handover_;
    std::vector<Keys> keys_;
    State state_ = State::active;
    long in_flight_ = 0;
    Watch watch_;
    std::function<Holdings()> holdings_;
    Handover::Done on_handover_;

    // Only the NIC touches them.
    alignas(64) std::array<std::uint64_t, lock_word_count> lock_words_ = {};
};

} // namespace moor::rma

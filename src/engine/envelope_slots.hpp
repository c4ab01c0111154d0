// Short envelopes for the network: a slot's number stands for a context and a source.
//
// Each end of a stream has the same few slots for it. An `eager_bind` packet puts its envelope in the next
// slot, in a circle, and an `eager_short` packet names one. Packets arrive in order and exactly once, so the
// two ends always agree.
#pragma once

#include "engine/envelope.hpp"
#include "util/error.hpp"

#include <algorithm>
#include <array>

namespace moor::engine {

class EnvelopeSlots {
public:
    static constexpr std::uint32_t count = 8;

    // Returns `count` if no slot has the envelope's context and source.
    std::uint32_t find(const Envelope& envelope) const
    {
        for (std::uint32_t slot = 0; slot < used_; slot++) {
            const Envelope& bound = slots_[slot];
            if (bound.context.serial == envelope.context.serial &&
                bound.context.origin == envelope.context.origin && bound.source == envelope.source) {
                return slot;
            }
        }
        return count;
    }

    Envelope expand(std::uint32_t slot, int tag) const
    {
        if (slot >= used_) [[unlikely]] {
            fail("a peer referred to a context that it has not named");
        }
        return {slots_[slot].context, slots_[slot].source, tag};
    }

    void bind(const Envelope& envelope)
    {
        slots_[next_] = envelope;
        used_ = std::max(used_, next_ + 1);
        next_ = (next_ + 1) % count;
    }

private:
    std::uint32_t used_ = 0;
    std::uint32_t next_ = 0;
    std::array<Envelope, count> slots_ = {};
};

} // namespace moor::engine

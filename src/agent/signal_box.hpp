// An agent's part in moving a job between rails: it passes the hub's epochs on to the ranks.
#pragma once

#include "agent/slots.hpp"
#include "agent/uplink.hpp"
#include "base/mapping.hpp"

namespace moor::agent {

class SignalBox {
public:
    SignalBox(Uplink& hub, Slots& slots) : hub_(hub), slots_(slots) {}

    // Both ignore the messages that are not about rails.
    void hear_hub(const boot::Frame& frame);
    void hear_rank(const boot::Frame& frame);

private:
    Uplink& hub_;
    Slots& slots_;
    Mapping announcement_;
};

} // namespace moor::agent

#include "agent/signal_box.hpp"

#include "boot/rail_messages.hpp"

namespace moor::agent {

void SignalBox::hear_hub(const boot::Frame& frame)
{
    if (frame.kind == boot::Kind::halt && announcement_.data() != nullptr) {
        const auto halt = frame.as<boot::Halt>();
        reinterpret_cast<boot::Announcement*>(announcement_.data())->store(halt.epoch);
        hub_.send(halt);
    } else if (frame.kind == boot::Kind::epoch) {
        const auto epoch = frame.as<boot::Epoch>();
        Descriptor file;
        if (epoch.number == 0) {
            file = create_memory_file(sizeof(boot::Announcement));
            announcement_ = Mapping::shared(file);
        }
        const boot::Packet packet = epoch;
        for (Slot& slot : slots_) {
            if (slot.state != Slot::State::waiting) { // that one is the next program's
                slot.send(packet, file);
            }
        }
    }
}

void SignalBox::hear_rank(const boot::Frame& frame)
{
    if (frame.kind == boot::Kind::mishap) {
        hub_.send(frame.as<boot::Mishap>());
    } else if (frame.kind == boot::Kind::pin) {
        hub_.send(boot::Kind::pin);
    }
}

} // namespace moor::agent

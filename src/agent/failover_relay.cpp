#include "agent/failover_relay.hpp"

#include "rpc/failover_messages.hpp"

namespace moor::agent {

void FailoverRelay::hear_hub(const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::halt_rails && announcement_.data() != nullptr) {
        const auto halt = frame.as<rpc::HaltRails>();
        reinterpret_cast<rpc::AnnouncedGeneration*>(announcement_.data())->store(halt.generation);
        hub_.send(halt);
    } else if (frame.kind == rpc::Kind::begin_generation) {
        const auto epoch = frame.as<rpc::BeginGeneration>();
        os::Descriptor file;
        if (epoch.number == 0) {
            file = os::create_memfd(sizeof(rpc::AnnouncedGeneration));
            announcement_ = os::Mapping::shared(file);
        }
        const rpc::Packet packet = epoch;
        for (LocalRank& slot : slots_) {
            if (slot.state != LocalRank::State::waiting) { // that one is the next program's
                slot.send(packet, file);
            }
        }
    }
}

void FailoverRelay::hear_rank(const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::rail_error) {
        hub_.send(frame.as<rpc::RailError>());
    } else if (frame.kind == rpc::Kind::freeze_rails) {
        hub_.send(rpc::Kind::freeze_rails);
    }
}

} // namespace moor::agent

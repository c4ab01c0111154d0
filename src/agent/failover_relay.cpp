#include "agent/failover_relay.hpp"

#include "rpc/failover_messages.hpp"

namespace moor::agent {

void FailoverRelay::on_hub_message(const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::halt_rails && announced_generation_.data() != nullptr) {
        const auto halt = frame.as<rpc::HaltRails>();
        reinterpret_cast<rpc::AnnouncedGeneration*>(announced_generation_.data())->store(halt.generation);
        hub_.send(halt);
    } else if (frame.kind == rpc::Kind::begin_generation) {
        const auto generation = frame.as<rpc::BeginGeneration>();
        os::Descriptor file;
        if (generation.number == 0) {
            file = os::create_memfd(sizeof(rpc::AnnouncedGeneration));
            announced_generation_ = os::Mapping::shared(file);
        }
        const rpc::Packet packet = generation;
        for (LocalRank& local : ranks_) {
            if (local.state != LocalRank::State::waiting) { // a waiting rank belongs to the next run
                local.send(packet, file);
            }
        }
    }
}

void FailoverRelay::on_rank_message(const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::rail_error) {
        hub_.send(frame.as<rpc::RailError>());
    } else if (frame.kind == rpc::Kind::freeze_rails) {
        hub_.send(rpc::Kind::freeze_rails);
    }
}

} // namespace moor::agent

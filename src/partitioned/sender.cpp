#include "partitioned/sender.hpp"

#include "comm/subcontext.hpp"

#include <memory>

namespace moor::partitioned {
namespace {

// Owns itself, because the Sender may be destroyed before its setup has left.
struct SetupSend : engine::Transfer {
    Setup setup;
};

void send_setup(engine::Engine& engine, PeerId to, const engine::Envelope& envelope, const Setup& setup)
{
    if (engine.try_send(to, envelope, datatype::plain_bytes(&setup, sizeof setup))) {
        return;
    }
    auto* send = new SetupSend;
    send->setup = setup;
    send->is_internal = true;
    send->on_done = [](engine::Request& done) { delete static_cast<SetupSend*>(&done); };
    engine.start_send(*send, to, envelope, datatype::plain_bytes(&send->setup, sizeof setup));
    engine.progress(); // only progress frees the copies, and a program that just initializes would make none
}

} // namespace

Sender::Sender(engine::Engine& engine, Buffer buffer)
    : engine_(engine), buffer_(std::move(buffer)), sends_(buffer_.partitions)
{
    for (PartitionSend& each : sends_) {
        each.owner = this;
        each.is_internal = true;
        each.on_done = [](engine::Request& done) { static_cast<PartitionSend&>(done).owner->remaining_--; };
    }
}

void Sender::connect(PeerId to, const engine::Envelope& envelope)
{
    peer_ = to;
    context_ = engine_.new_context();
    const engine::Context setups = comm::with_subcontext(envelope.context, comm::Subcontext::partitioned);
    send_setup(engine_, to, {setups, envelope.source, envelope.tag},
               {context_, buffer_.partitions, buffer_.partition_size()});
}

void Sender::start()
{
    for (PartitionSend& each : sends_) {
        each.is_ready = false;
    }
    remaining_ = buffer_.partitions;
}

void Sender::send(int partition)
{
    sends_[partition].is_ready = true;
    const engine::Envelope envelope = {context_, 0, partition};
    const datatype::Buffer data = buffer_.items(partition * buffer_.count, buffer_.count);
    if (!peer_ || engine_.try_send(*peer_, envelope, data)) {
        remaining_--;
    } else {
        engine_.start_send(sends_[partition], *peer_, envelope, data);
    }
}

} // namespace moor::partitioned

#include "engine/device_rendezvous.hpp"

#include "engine/engine.hpp"

namespace moor::engine {
namespace {

bool is_receive(const Transfer& transfer)
{
    return transfer.stage == Transfer::Stage::receiving;
}

} // namespace

DeviceRendezvous::DeviceRendezvous(Engine& engine, channel::Channel& channel, RequestTable& requests,
                                   Rendezvous& rendezvous, Waiter& waiter, RuntimeHooks& hooks)
    : engine_(engine),
      channel_(channel),
      requests_(requests),
      rendezvous_(rendezvous),
      waiter_(waiter),
      hooks_(hooks),
      mappings_(engine.self(), channel)
{
}

datatype::Placed DeviceRendezvous::data_of(const Transfer& transfer)
{
    return datatype::place(transfer.buffer, 0, transfer.accepted_size);
}

// The block is kept while the RTS waits for room.
std::optional<protocol::SharedBuffer> DeviceRendezvous::share(Transfer& send)
{
    Peer& to = *send.peer;
    const Bytes size = send.buffer.size;
    if (!mappings_.can_share_with(to)) {
        return std::nullopt;
    }
    needs_polling_ = true;
    const datatype::Placed data = datatype::place(send.buffer, 0, size);
    if (const auto shared = mappings_.share(to, data, size); shared || !data.is_on_device()) {
        return shared;
    }

    auto packed = packed_.find(send.request_id);
    const bool is_new = packed == packed_.end();
    if (is_new) {
        memory::Block block = data.location.device->device_pool().try_take(size);
        if (!block) {
            return std::nullopt;
        }
        packed = packed_.emplace(send.request_id, std::move(block)).first;
    }
    const datatype::Placed block = datatype::place(datatype::bytes_at(packed->second.get(), size), 0, size);
    if (is_new) {
        datatype::copy(block, data, size);
    }
    return mappings_.share(to, block, size);
}

// None unless the link may take the transfer's memory. Memory that cannot be shared is from a pool or from
// the virtual memory calls. Its pages can change in ways that a provider's cache does not notice.
link::OptionalGpu DeviceRendezvous::gpu_for_link(const Transfer& transfer, Bytes size) const
{
    if (!transfer.buffer.is_contiguous() || !channel_.reaches_device_memory(*transfer.peer)) {
        return std::nullopt;
    }
    const memory::Location location = memory::locate(transfer.buffer.address);
    if (location.kind != memory::Kind::device || !location.is_shareable ||
        !location.holds(transfer.buffer.address, size)) {
        return std::nullopt;
    }
    return location.device->ordinal();
}

// The offer is kept while the RTS waits for room. If the receiver asks for pieces, it stays open until they
// end.
channel::Packet DeviceRendezvous::offer(Transfer& send)
{
    channel::BulkSender& sender = channel_.bulk_sender();
    const link::OptionalGpu gpu = gpu_for_link(send, send.buffer.size);
    if (gpu && send.offer == channel::OfferId::none) {
        send.offer =
            sender.try_open_in_gpu(*send.peer, std::span(send.buffer.address, send.buffer.size), *gpu, &send);
    }
    return send.offer != channel::OfferId::none ? sender.expose(send.offer, /*may_send_ahead=*/false)
                                                : channel::Packet();
}

bool DeviceRendezvous::try_read(Transfer& receive, channel::Packet offer)
{
    if (offer.empty() || !channel::BulkReceiver::is_readable(*receive.peer, offer)) {
        return false;
    }
    const link::OptionalGpu gpu = gpu_for_link(receive, receive.accepted_size);
    if (!gpu && !receive.buffer.is_plain()) {
        return false;
    }
    channel_.bulk_receiver().start(*receive.peer, offer, receive.accepted_size, receive.buffer.address,
                                   &receive, gpu);
    return true;
}

void DeviceRendezvous::accept(Transfer& receive, channel::Packet enclosed)
{
    Peer& from = *receive.peer;
    requests_.assign_id(receive);
    if (!from.is_local() && try_read(receive, enclosed)) {
        return;
    }
    needs_polling_ = true;
    const datatype::Placed data = data_of(receive);
    if (from.is_local() && try_copy(receive, data, enclosed)) {
        return;
    }

    const protocol::DeviceCts cts = {receive.remote_id, receive.request_id, receive.accepted_size,
                                     engine_.new_context()};
    const auto shared = mappings_.share(from, data, receive.accepted_size);
    std::array<std::byte, sizeof cts + sizeof(protocol::SharedBuffer)> packet = {};
    std::memcpy(packet.data(), &cts, sizeof cts);
    if (shared) {
        std::memcpy(packet.data() + sizeof cts, &*shared, sizeof(protocol::SharedBuffer));
    } else {
        start_pipeline(receive, data, cts.context);
    }
    channel_.send(from, protocol::device_cts,
                  channel::Packet(packet).first(shared ? packet.size() : sizeof cts));
}

void DeviceRendezvous::on_cts(Peer& from, channel::Packet packet)
{
    const auto cts = channel::payload_as<protocol::DeviceCts>(packet);
    Transfer& send = requests_.find(cts.sender_id, from);
    const bool is_offered =
        send.stage == Transfer::Stage::rts_sent || send.stage == Transfer::Stage::cancelling;
    if (!is_offered || cts.accepted_size <= 0 || cts.accepted_size > send.buffer.size) {
        fail("a peer asked for bytes that were not offered");
    }
    send.stage = Transfer::Stage::sending_device;
    send.remote_id = cts.receiver_id;
    send.accepted_size = cts.accepted_size;
    release(send);
    needs_polling_ = true;

    const datatype::Placed data = data_of(send);
    const channel::Packet shared = packet.subspan(sizeof cts);
    if (try_copy(send, data, shared)) {
        return;
    }
    if (!shared.empty()) {
        send_reply(send, {send.remote_id, 0, cts.context});
    }
    start_pipeline(send, data, cts.context);
}

void DeviceRendezvous::on_reply(Peer& from, const protocol::DeviceReply& reply)
{
    Transfer& receive = requests_.find(reply.receiver_id, from);
    if (!is_receive(receive)) {
        fail("a peer sent bytes that were not asked for");
    }
    if (reply.has_written != 0) {
        requests_.complete(receive);
    } else {
        start_pipeline(receive, data_of(receive), reply.context);
    }
}

// Starts a get or a put. Data in host memory needs some device of this process to copy it.
bool DeviceRendezvous::try_copy(Transfer& transfer, const datatype::Placed& data, channel::Packet shared)
{
    memory::Device* const device = shared.empty()        ? nullptr
                                   : data.is_on_device() ? data.location.device
                                                         : memory::device_in_use();
    if (device == nullptr) {
        return false;
    }
    const Bytes size = transfer.accepted_size;
    const auto theirs =
        mappings_.open(*transfer.peer, channel::payload_as<protocol::SharedBuffer>(shared), size, *device);
    if (!theirs || (!is_receive(transfer) && !transfer.peer->shm.try_begin_write())) {
        return false;
    }
    moves_.push_back({transfer, is_receive(transfer)
                                    ? datatype::PendingCopy(memory::Queue::inbound, data, *theirs, size)
                                    : datatype::PendingCopy(memory::Queue::outbound, *theirs, data, size)});
    return true;
}

void DeviceRendezvous::start_pipeline(Transfer& transfer, const datatype::Placed& data,
                                      const Context& context)
{
    const auto end = is_receive(transfer) ? DevicePipeline::End::receiver : DevicePipeline::End::sender;
    moves_.push_back({.transfer = transfer,
                      .pipeline = std::make_unique<DevicePipeline>(engine_, end, transfer.peer->id, context,
                                                                   data, transfer.accepted_size)});
    needs_polling_ = true;
}

void DeviceRendezvous::send_reply(const Transfer& send, const protocol::DeviceReply& reply)
{
    channel_.send(*send.peer, protocol::device_reply, channel::as_packet(reply));
}

// A sender whose network has failed may have changed its buffer during a get. That receive is left to fail
// too.
void DeviceRendezvous::finish(const Move& move)
{
    Transfer& transfer = move.transfer;
    if (move.pipeline) {
        rendezvous_.complete(transfer);
    } else if (!is_receive(transfer)) {
        transfer.peer->shm.end_write();
        send_reply(transfer, {transfer.remote_id, 1, {}});
        rendezvous_.complete(transfer);
    } else if (!transfer.peer->shm.has_revoked()) {
        rendezvous_.complete_with_fin(transfer);
    }
}

bool DeviceRendezvous::poll()
{
    bool any = false;
    for (auto move = moves_.begin(); move != moves_.end();) {
        any |= move->pipeline && move->pipeline->advance();
        if (move->pipeline ? move->pipeline->is_done() : move->copy.is_done()) {
            finish(*move);
            move = moves_.erase(move);
            any = true;
        } else {
            ++move;
        }
    }
    if (moves_.empty()) {
        mappings_.tidy();
    }
    waiter_.set_device_busy(!moves_.empty());
    needs_polling_ = !moves_.empty() || mappings_.needs_tidying();
    return any;
}

void DeviceRendezvous::abandon()
{
    for (const Move& move : moves_) {
        move.copy.wait();
        if (move.pipeline) {
            move.pipeline->wait_for_copies();
        } else if (!is_receive(move.transfer)) {
            move.transfer.peer->shm.end_write();
        }
    }
    abandoned_.splice(abandoned_.end(), moves_);
    needs_polling_ = false;
}

} // namespace moor::engine

// How a rendezvous moves its data if either end is in device memory. A message that fits a packet needs none
// of this: it is packed into the packet and out of it.
//
// - Get: a local sender's RTS encloses a SharedBuffer. The receiver maps that, and its device copies. Data
//   that is scattered, or cannot be shared, is first packed into a block of the sender's pool.
// - Put: otherwise a local receiver may share its own buffer, and the sender's device copies.
// - Direct: if the link reaches device memory, a remote sender's RTS encloses an offer, as for host memory. A
//   receiver that can read it into its own buffer starts a bulk transfer, and rendezvous.hpp has the rest.
// - Pieces: in all other cases the data goes through the host; see device_pipeline.hpp.
//
//   Packet        Payload                    From      Effect
//   fin           Reply                      receiver  The get has finished, and the send is done.
//   device_cts    DeviceCts, [SharedBuffer]  receiver  The sender puts, if it can. Otherwise pieces follow.
//   device_reply  DeviceReply                sender    Answers a SharedBuffer: the put has finished, and the
//                                                      receive is done; or else pieces follow.
//   forget        Forget                     either    See device_mappings.hpp.
#pragma once

#include "engine/device_mappings.hpp"
#include "engine/device_pipeline.hpp"
#include "engine/rendezvous.hpp"
#include "engine/runtime_hooks.hpp"
#include "engine/waiter.hpp"

#include <list>
#include <unordered_map>

namespace moor::engine {

class DeviceRendezvous {
public:
    DeviceRendezvous(Engine& engine, channel::Channel& channel, RequestTable& requests,
                     Rendezvous& rendezvous, Waiter& waiter, RuntimeHooks& hooks);

    // The sender

    static bool suits(const Transfer& send)
    {
        return !send.buffer.is_plain() && needs_packets(*send.peer, send.buffer.size) &&
               datatype::has_device_memory(send.buffer);
    }

    // What the RTS of such a send encloses. The send must have an id.
    std::optional<protocol::SharedBuffer> share(Transfer& send); // for a local peer
    channel::Packet offer(Transfer& send);                       // for any other; it may be empty

    // Call it when any send completes.
    void release(const Transfer& send)
    {
        if (!packed_.empty()) [[unlikely]] {
            packed_.erase(send.request_id);
        }
    }

    void on_cts(Peer& from, channel::Packet packet);

    // The receiver, once `begin_receiving` has been called. Data that was sent ahead must be taken as it
    // comes.

    static bool suits(const Transfer& receive, const UnexpectedMessage& message)
    {
        return message.address == protocol::in_device_memory ||
               (!receive.buffer.is_plain() && needs_packets(*message.peer, receive.accepted_size) &&
                !message.is_sent_ahead &&
                datatype::has_device_memory(receive.buffer, 0, receive.accepted_size));
    }

    void accept(Transfer& receive, channel::Packet enclosed);
    void on_reply(Peer& from, const protocol::DeviceReply& reply);

    // Both

    // For the start of a transfer, which could not be undone if the error went to the program.
    template <class Action>
    auto or_end_job(Action action)
    {
        try {
            return action();
        } catch (const Error& error) {
            hooks_.abort_job(error.what());
            throw;
        }
    }

    void on_forget(Peer& from, const protocol::Forget& freed)
    {
        mappings_.on_forget(from, freed);
        needs_polling_ = true;
    }

    // For when no transfer is under way, and the program may free its memory without calling MPI again.
    void close_mappings() { mappings_.close_all(); }

    bool needs_polling() const { return needs_polling_; }

    // Tells whether anything happened. It starts transfers, so the channel must not be in a poll.
    bool poll();

    // For a failed network. Afterwards this process's devices touch no buffer of the program's.
    void abandon();

private:
    // The data of one transfer, on its way. It has either a copy or a pipeline.
    struct Move {
        Transfer& transfer;
        datatype::PendingCopy copy = {};
        std::unique_ptr<DevicePipeline> pipeline = {};
    };

    static bool needs_packets(const Peer& peer, Bytes size)
    {
        return size > data_per_packet<protocol::Rts>(peer);
    }
    static datatype::Placed data_of(const Transfer& transfer);

    link::OptionalGpu gpu_for_link(const Transfer& transfer, Bytes size) const;
    bool try_read(Transfer& receive, channel::Packet offer);
    bool try_copy(Transfer& transfer, const datatype::Placed& data, channel::Packet shared);
    void start_pipeline(Transfer& transfer, const datatype::Placed& data, const Context& context);
    void send_reply(const Transfer& send, const protocol::DeviceReply& reply);
    void finish(const Move& move);

    Engine& engine_;
    channel::Channel& channel_;
    RequestTable& requests_;
    Rendezvous& rendezvous_;
    Waiter& waiter_;
    RuntimeHooks& hooks_;

    bool needs_polling_ = false;
    DeviceMappings mappings_;
    std::unordered_map<RequestId, memory::Block> packed_; // by send
    std::list<Move> moves_;
    std::list<Move> abandoned_; // a link may use their memory until it closes
};

} // namespace moor::engine

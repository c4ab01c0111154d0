// How a rendezvous moves its data between local peers, so that both ranks copy at the same time.
//
// - Push: a medium message follows its RTS through the ring, in case the receive is posted already.
// - Cells: a blocking send hides its address, so the receiver sends a CTS, and the data comes in cells.
// - CMA (cross-memory attach: process_vm_readv and writev): the receiver reads one share of the message, and
//   asks the sender to write the other. Whichever rank first claims that share copies it, so a sender that is
//   computing delays nothing.
//
//   Packet             Payload          From      Effect
//   rts_push           Rts              sender    As `rts`. Only a receive that matches now gets the push.
//   push_data          bytes            sender    After the last, the receive sends `fin`, and is done.
//                                                 Dropped if no receive has matched.
//   cma_write_request  CmaWriteRequest  receiver  The sender tries to claim the share, and then writes it.
//                                                 If the write fails, the send becomes cma_failed.
//   fin                Reply            receiver  The receiver has no more to read. The send is done, unless
//                                                 it is cma_failed.
//   cma_write_done     CmaWriteDone     sender    Follows a successful claim. If both shares were copied, the
//                                                 receive is done. If not, it sends `cts` for the whole.
//   cma_failed         Reply            receiver  A CMA read or write has failed. The sender checks its
//                                                 buffers, and a `cts` follows.
#pragma once

#include "engine/rendezvous.hpp"
#include "engine/ring_prefetcher.hpp"
#include "engine/runtime_hooks.hpp"
#include "engine/tuning.hpp"
#include "engine/waiter.hpp"

namespace moor::engine {

class ShmRendezvous {
public:
    ShmRendezvous(PeerId self, const Tuning& tuning, channel::Channel& channel, RequestTable& requests,
                  Rendezvous& rendezvous, const Waiter& waiter, RingPrefetcher& prefetcher,
                  RuntimeHooks& hooks);

    // The sender. Both tests are false for a peer that is not local.
    bool should_push(const Transfer& send) const;
    bool should_use_cells(const Transfer& send) const;
    void push(const Transfer& send);
    void on_rts_sent(const Transfer& send, bool uses_cells);
    void on_write_request(Peer& from, const protocol::CmaWriteRequest& request);

    // The receiver
    void expect_push(Transfer& receive) { pushed_.push_back(receive); }
    bool expects_push() const { return !pushed_.empty(); }
    void on_push_data(Peer& from, channel::Packet data);

    bool is_cma_enabled() const { return is_cma_enabled_; }
    void start_cma(Transfer& receive, Arrival arrival);
    void on_write_done(Peer& from, const protocol::CmaWriteDone& reply);

    // Call it after each poll of the channel.
    void end_poll()
    {
        if (unpaired_ != nullptr) [[unlikely]] {
            copy_in_halves(*std::exchange(unpaired_, nullptr));
        }
    }

private:
    bool can_overlap_with(const Peer& peer) const;
    Bytes push_packet_size(const Transfer& send) const;
    void copy_in_halves(Transfer& receive);
    void read_from(Transfer& receive, Bytes offset);
    void request_write(Transfer& receive, Bytes offset);
    void resolve_claim(Transfer& receive, Bytes offset, bool has_read_front);
    void fall_back_to_packets(Transfer& receive);

    PeerId self_;
    bool is_cma_enabled_;
    Bytes min_push_packet_;
    channel::Channel& channel_;
    RequestTable& requests_;
    Rendezvous& rendezvous_;
    const Waiter& waiter_;
    RingPrefetcher& prefetcher_;
    RuntimeHooks& hooks_;

    List<BacklogItem, channel::PendingSend> pushed_; // receives whose `push_data` is coming
    Transfer* unpaired_ = nullptr;                   // a receive that waits for the end of this poll
    RequestId send_in_cells_ = 0;                    // the latest send that relies on cells
};

} // namespace moor::engine

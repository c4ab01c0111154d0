// Sends that wait for room, and the list of the peers that have something to send.
#pragma once

#include "channel/callbacks.hpp"
#include "util/list.hpp"

#include <vector>

namespace moor::channel {

// An item in a peer's backlog.
struct PendingSend : Hook<PendingSend> {
    bool is_copy = false; // a packet that the backlog has copied; all other items belong to the client

    bool is_queued() const { return is_linked(); }
    void dequeue() { unlink(); }
};

class Backlog {
public:
    class PeerState {
    public:
        // Whether a new packet may be sent. Queued bulk data does not hold it up.
        bool empty() const { return packets_.empty(); }

    private:
        friend Backlog;

        List<PendingSend, PendingSend> packets_; // in order, and ahead of any new packet
        List<PendingSend, PendingSend> data_;    // of large messages; it takes the room that packets leave
    };

    Backlog() = default;
    ~Backlog();

    // Each of these also marks the peer as pending.
    void push(Peer& to, PendingSend& item);
    void push_data(Peer& to, PendingSend& item);
    void push_copy(Peer& to, Kind kind, Packet packet);
    void push_copy_front(Peer& to, Kind kind, Packet packet);

    // Each poll visits the pending peers, which are those with queued items or with control packets to send.
    void mark_pending(Peer& peer);
    static void unmark_pending(Peer& peer);
    static bool is_pending(const Peer& peer);
    bool empty() const { return pending_.empty(); }
    Peer* first_pending() const;
    Peer* next_pending(const Peer& peer) const;

    // Sends one peer's items until one of them finds no room, with `try_send_copy(kind, packet)` and
    // `send_item(item)`. True if none is left.
    template <class SendCopy, class SendItem>
    static bool flush(PeerState& state, SendCopy try_send_copy, SendItem send_item)
    {
        for (List<PendingSend, PendingSend>* queue : {&state.packets_, &state.data_}) {
            while (PendingSend* item = queue->pop_front()) {
                Copy* copy = item->is_copy ? static_cast<Copy*>(item) : nullptr;
                if (copy != nullptr ? !try_send_copy(copy->kind, copy->bytes)
                                    : send_item(*item) == SendResult::retry) {
                    queue->push_front(*item);
                    return false;
                }
                if (copy != nullptr) {
                    destroy(*copy);
                }
            }
        }
        return true;
    }

private:
    struct Copy : PendingSend, Hook<Copy> {
        Kind kind = {};
        std::vector<std::byte> bytes;
    };

    Copy& new_copy(Kind kind, Packet packet);
    static void destroy(Copy& copy);

    List<Peer, Peer> pending_;
    List<Copy, Copy> copies_; // owned
};

} // namespace moor::channel

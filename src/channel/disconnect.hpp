// Disconnecting from a process of another job, across a network.
//
// Two jobs share no closing fence, so each process may exit as soon as the two have disconnected. They send
// each other one `disconnect` packet, whose payload is a Disconnect. A process that has received the peer's
// has all that came before it, and needs only to stay until its own is acknowledged.
//
//   State          Event                  Sends        Next state
//   idle           a client's packet                   connected
//   idle           begin                               idle
//   connected      begin                  disconnect   disconnecting
//   disconnecting  `disconnect` arrives                idle; two that cross answer each other
//   any other      `disconnect` arrives   disconnect   idle
//
// A client's packet while disconnecting can lead back to connected, and then to a second `disconnect`, which
// needs its own answer. After a permanent `disconnect` has arrived, the peer is also *closed*, until a
// client's packet or a temporary `disconnect` arrives, or `reopen` is called.
#pragma once

#include "channel/packet.hpp"

namespace moor::channel {

enum class Disconnect : std::uint8_t { temporary, permanent };

class DisconnectState {
public:
    void on_sent(Kind kind) { has_sent_ = is_client_kind(kind) || (has_sent_ && kind != Kind::disconnect); }

    void on_client_packet()
    {
        has_received_ = true;
        is_closed_ = false;
    }

    // Both return whether the caller must send a `disconnect`.
    bool begin()
    {
        const bool is_needed = has_sent_ || (has_received_ && unanswered_ == 0);
        unanswered_ += is_needed ? 1 : 0;
        return is_needed;
    }

    bool on_disconnect(Disconnect type)
    {
        const bool is_reply = unanswered_ != 0;
        unanswered_ -= is_reply ? 1 : 0;
        has_received_ = false;
        is_closed_ = type == Disconnect::permanent;
        return !is_reply;
    }

    // A closed peer has finalized, so the client's packets to it are dropped.
    bool is_closed() const { return is_closed_; }
    void close() { is_closed_ = true; }
    void reopen() { is_closed_ = false; }

    bool is_disconnecting() const { return unanswered_ != 0; }
    bool has_received() const { return has_received_; }

    // Whether the peer has yet to answer something of ours with a `disconnect`. If not, it may have exited.
    bool expects_reply() const { return has_sent_ || is_disconnecting(); }
    bool is_idle() const { return !has_received_ && !expects_reply(); }

private:
    bool has_sent_ = false;     // a client's packet, since our last `disconnect`
    bool has_received_ = false; // a client's packet, since the peer's last `disconnect`
    bool is_closed_ = false;
    int unanswered_ = 0; // of our `disconnect` packets
};

} // namespace moor::channel

// What is common to the operations in which a link uses the client's memory in place.
#pragma once

#include "channel/callbacks.hpp"
#include "util/pool.hpp"

namespace moor::channel {

class RailSet;
class ReliableStream;
struct Traffic;

// The context that a link is given with an operation, and hands back at its completion.
struct LinkOp {
    enum class Type : std::uint8_t { bulk_send, bulk_receive, bulk_read, rma_read, rma_write, atomic };

    Peer* peer = nullptr;
    Type type = Type::bulk_send;
    void* owner = nullptr; // for Client::on_bulk_done; a receiver's stripe has none

    // A sender's operation stands for all its stripes, and has no size.
    Bytes size = 0;
    std::uint8_t rail = 0;
    bool is_marked = false; // see open_transfers.hpp

    bool is_rma() const { return type >= Type::rma_read; }
};

class BulkTransfers {
public:
    class PeerState {
    public:
        bool has_in_flight() const { return in_flight_ != 0; }

    private:
        friend BulkTransfers;

        int in_flight_ = 0; // in either direction
    };

    void count_in_flight(Peer& peer, int change);

    // RMA operations count too.
    bool has_in_flight() const { return in_flight_ != 0; }

private:
    long in_flight_ = 0;
};

} // namespace moor::channel

// Gives transfers the ids by which peers refer to them, and completes requests.
//
// Packets carry ids rather than addresses, so that no packet can make this process follow a pointer.
#pragma once

#include "engine/deferred_sends.hpp"

#include <unordered_map>
#include <utility>
#include <vector>

namespace moor::engine {

class RequestTable {
    using Map = std::unordered_map<RequestId, Transfer*>;

public:
    explicit RequestTable(DeferredSends& deferred) : deferred_(deferred) {}

    // Does nothing if the transfer has an id. It keeps the id until it completes.
    void assign_id(Transfer& transfer);

    // For an id in a packet. Throws unless it belongs to a transfer with that peer.
    Transfer& find(RequestId id, const Peer& peer) const;

    bool contains(RequestId id) const { return transfers_.contains(id); }
    const Map& transfers() const { return transfers_; }
    void forget_all() { transfers_.clear(); }

    // For a transfer whose `request_id` is either 0 or assigned.
    void complete(Transfer& transfer)
    {
        if (transfer.request_id != 0) {
            release_id(transfer);
        }
        transfer.stage = Transfer::Stage::idle;
        finish(transfer);
    }

    // A request with a callback becomes done only when that is run.
    void finish(Request& request)
    {
        if (request.on_done == nullptr) {
            request.done = true;
        } else {
            callbacks_.push_back(request);
        }
    }

    bool has_callbacks() const { return !callbacks_.empty(); }
    void run_callbacks();

    // Runs only those of internal requests, and tells whether there were any.
    bool run_internal_callbacks();

    bool is_idle() const { return transfers_.empty() && callbacks_.empty(); }

private:
    void release_id(Transfer& transfer);

    DeferredSends& deferred_;
    List<Request, Request> callbacks_; // requests whose on_done is still to be called
    Map transfers_;
    std::vector<Map::node_type> free_nodes_; // so that a transfer need not call the allocator
    RequestId next_id_ = 1;
};

} // namespace moor::engine

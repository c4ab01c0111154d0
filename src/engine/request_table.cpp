#include "engine/request_table.hpp"

#include "util/error.hpp"

namespace moor::engine {
namespace {

constexpr std::size_t max_free_nodes = 1024;

} // namespace

void RequestTable::assign_id(Transfer& transfer)
{
    if (transfer.request_id != 0) {
        return;
    }
    transfer.request_id = next_id_++;
    if (free_nodes_.empty()) {
        transfers_.emplace(transfer.request_id, &transfer);
        return;
    }
    Map::node_type& node = free_nodes_.back();
    node.key() = transfer.request_id;
    node.mapped() = &transfer;
    transfers_.insert(std::move(node));
    free_nodes_.pop_back();
}

void RequestTable::release_id(Transfer& transfer)
{
    if (transfer.is_in_deferred_queue) [[unlikely]] {
        deferred_.remove(transfer);
    }
    Map::node_type node = transfers_.extract(std::exchange(transfer.request_id, 0));
    if (node && free_nodes_.size() < max_free_nodes) {
        free_nodes_.push_back(std::move(node));
    }
}

Transfer& RequestTable::find(RequestId id, const Peer& peer) const
{
    const auto found = transfers_.find(id);
    if (found == transfers_.end() || found->second->peer != &peer) {
        fail("a peer referred to a transfer that is not under way");
    }
    return *found->second;
}

void RequestTable::run_callbacks()
{
    while (Request* request = callbacks_.pop_front()) {
        request->done = true;
        request->on_done(*request);
    }
}

bool RequestTable::run_internal_callbacks()
{
    bool any = false;
    for (Request* request = callbacks_.first(); request != nullptr;) {
        if (!request->is_internal) {
            request = callbacks_.after(*request);
            continue;
        }
        any = true;
        callbacks_.remove(*request);
        request->done = true;
        request->on_done(*request);
        request = callbacks_.first(); // the callback may have changed the list
    }
    return any;
}

} // namespace moor::engine

// The queues of sends that flow control keeps at their sender. The protocol is in flow_control.hpp.
#pragma once

#include "engine/request.hpp"

#include <limits>
#include <map>
#include <set>

namespace moor::engine {

// An envelope without its tag. MPI orders the messages that have one sender, one receiver and one context.
struct Source {
    Context context;
    Rank rank = 0;

    static Source of(const Envelope& envelope) { return {envelope.context, envelope.source}; }
    Envelope with_tag(int tag) const { return {context, rank, tag}; }

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const Source&, const Source&) = default;
};

// The deferred sends to one peer in one context. When the pause ends, the queue itself joins the backlog.
class DeferredQueue : public BacklogItem {
public:
    explicit DeferredQueue(const Source& source) : source_(source) { is_deferred_queue = true; }

    const Source& source() const { return source_; }

    // The send must have an id.
    void push(Transfer& send);

    // Call it when a send leaves Stage::deferred. The send keeps its position in the queue.
    void on_sent(Transfer& send) { unsent_.remove(send); }

    void remove(Transfer& send);

    // Both return null if there is none.
    Transfer* oldest() const { return sends_.empty() ? nullptr : sends_.begin()->second; }
    Transfer* oldest_unsent(const Envelope& envelope)
    {
        return static_cast<Transfer*>(*unsent_.find(envelope));
    }

    // Tag queries that no send has matched yet.
    void add_query(int tag) { queries_.insert(tag); }
    bool take_query(int tag) { return queries_.erase(tag) != 0; }
    void clear_queries() { queries_.clear(); }

private:
    Source source_;
    std::map<RequestId, Transfer*> sends_; // ids increase, so these are in the order of sending
    QueueTable unsent_;                    // those in Stage::deferred
    std::set<int> queries_;
};

class DeferredSends {
public:
    bool empty() const { return queues_.empty(); }

    DeferredQueue* find(PeerId to, const Source& source);
    DeferredQueue& add(PeerId to, const Source& source);
    void erase(PeerId to, const DeferredQueue& queue);

    // Takes a send out of the queue that it is in.
    [[gnu::noinline]] void remove(Transfer& send);

    // Visits one peer's queues, and erases those for which `keep` returns false.
    template <class Keep>
    void filter(PeerId to, Keep keep)
    {
        auto at = queues_.lower_bound({to, {{}, std::numeric_limits<Rank>::min()}});
        while (at != queues_.end() && at->first.first == to) {
            at = keep(at->second) ? std::next(at) : queues_.erase(at);
        }
    }

private:
    std::map<std::pair<PeerId, Source>, DeferredQueue> queues_;
};

} // namespace moor::engine

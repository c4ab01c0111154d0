// Flow control, which bounds the memory that unexpected messages take at their receiver.
//
// A receiver that is over its limit pauses each sender from which another unexpected message comes. A paused
// sender sends no eager data, only RTS packets, and a limited number of those. It *defers* all further sends,
// in one queue for each context. The receiver then asks for the tags that its receives and probes need.
//
//   Packet     Payload    From      Sent when                       Effect
//   flow       Flow       receiver  over the limit, or to renew     The sender pauses, and forgets queries.
//   flow       Flow       receiver  down to half the limit          It resumes, and empties its queues.
//   deferring  Deferring  sender    a queue is new, and at a pause  The receiver starts to send queries.
//   tag_query  Envelope   receiver  a receive or a probe may match  Answered once the queue has a match.
//   rts_ahead  Rts        sender    one tag was queried             The oldest deferred send with that tag
//                                                                   becomes rts_sent, but stays queued.
//   in_order   Rts        sender    any_tag was queried, or the     The oldest send leaves the queue. If it
//                                   queue empties past a send that  is still deferred, its `rts` goes first.
//                                   has sent `rts_ahead`
//
// An `rts_ahead` has overtaken older sends. Until its `in_order` comes, it may match only a receive with that
// very tag, which could not have matched those.
#pragma once

#include "engine/message_pool.hpp"
#include "engine/rendezvous.hpp"
#include "engine/tuning.hpp"

#include <map>
#include <set>
#include <vector>

namespace moor::engine {

// Its state is each Peer's SendCredit, and the DeferredSends.
class FlowSender {
public:
    FlowSender(const Tuning& tuning, channel::Channel& channel, RequestTable& requests,
               Rendezvous& rendezvous, DeferredSends& deferred)
        : max_rts_in_pause_(tuning.max_rts_in_pause),
          channel_(channel),
          requests_(requests),
          rendezvous_(rendezvous),
          deferred_(deferred)
    {
    }

    // False if the send need not wait.
    [[gnu::noinline]] bool try_defer(Transfer& send);

    [[gnu::noinline]] void on_flow(Peer& from, const protocol::Flow& flow);
    [[gnu::noinline]] void on_tag_query(Peer& from, const Envelope& query);

    // For a queue in the backlog. Starts its sends as if they had never been deferred, with
    // `try_send_first_packet(send)`, and then frees the queue.
    template <class SendFirstPacket>
    [[gnu::noinline]] channel::SendResult release(Peer& to, DeferredQueue& queue,
                                                  SendFirstPacket try_send_first_packet)
    {
        while (Transfer* oldest = queue.oldest()) {
            const bool is_unsent = oldest->stage == Transfer::Stage::deferred;
            if (to.credit.must_poll_first() ||
                !(is_unsent ? try_send_first_packet(*oldest) : try_send_in_order(*oldest))) {
                return channel::SendResult::retry;
            }
            if (oldest->is_in_deferred_queue) { // an eager send left the queue when it completed
                if (is_unsent) {
                    queue.on_sent(*oldest);
                }
                queue.remove(*oldest);
            }
        }
        deferred_.erase(to.id, queue);
        return channel::SendResult::done;
    }

private:
    void send_rts(DeferredQueue& queue, Transfer& send, channel::Kind kind);
    void release_oldest(DeferredQueue& queue);
    bool try_send_in_order(const Transfer& send);
    void announce(Peer& to, const DeferredQueue& queue, bool is_renewed);

    int max_rts_in_pause_;
    channel::Channel& channel_;
    RequestTable& requests_;
    Rendezvous& rendezvous_;
    DeferredSends& deferred_;
};

// Owns the memory of the unexpected messages, which it files in the Matcher.
class FlowReceiver {
public:
    FlowReceiver(const Tuning& tuning, channel::Channel& channel, Matcher& matcher, Rendezvous& rendezvous);
    ~FlowReceiver() { discard_all(); }

    // Unexpected messages

    // Gives an RTS to the receive that it matches, or else stores it.
    void match_or_store(const UnexpectedMessage& message, channel::Packet data, Arrival arrival);
    void store(const UnexpectedMessage& header, channel::Packet data);

    // For a message whose data comes in parts.
    OwnedMessage allocate(const UnexpectedMessage& header)
    {
        return OwnedMessage(pool_.create(header, header.size));
    }
    void store(OwnedMessage owned);

    // For a message that has left the Matcher.
    void discard(UnexpectedMessage& message);

    // Drops the message of a cancelled send, unless it has matched.
    void on_cancel(Peer& from, const protocol::Rts& rts);

    Bytes unexpected_bytes() const { return unexpected_bytes_; }

    // For a failed network, on which no sender can be resumed.
    void forget_paused() { paused_.clear(); }
    void discard_all();

    // Messages that their senders have deferred

    bool has_remote_queues() const { return !queues_.empty(); }
    bool may_have_deferred() const { return has_remote_queues() || ahead_.message_count() != 0; }

    // Call it for each receive that is posted while `has_remote_queues`.
    [[gnu::noinline]] void on_posted(const Transfer& receive);

    // For a probe that the Matcher could not satisfy. If they return null, they may have sent queries, so a
    // later call may succeed. The second also takes the message, for `discard` to free.
    [[gnu::noinline]] UnexpectedMessage* probe_deferred(const Envelope& pattern);
    UnexpectedMessage* take_deferred(const Envelope& pattern);

    [[gnu::noinline]] void on_deferring(Peer& from, const protocol::Deferring& notice);
    [[gnu::noinline]] void on_rts_ahead(const UnexpectedMessage& message, channel::Packet data);
    [[gnu::noinline]] void on_in_order(Peer& from, const protocol::Rts& rts);

private:
    // A sender's DeferredQueue, as this receiver knows it.
    struct RemoteQueue {
        Peer* peer = nullptr;
        Source source;
        std::set<int> queried = {}; // tags whose queries are unanswered
        std::set<int> blocked = {}; // tags whose receives must let an earlier receive of any_tag match first
    };

    void send_flow(Peer& sender, bool is_paused);
    void resume_if_relieved();
    void renew_pauses_if_due();
    void reset_records();
    void for_matching_queues(const Envelope& pattern, auto visit);
    void serve_receives(RemoteQueue& queue, int tag);
    void query(RemoteQueue& queue, int tag);
    RemoteQueue* on_answer(const Peer& from, const Envelope& queried);
    UnexpectedMessage* find_ahead(const Envelope& pattern);
    OwnedMessage take_ahead(UnexpectedMessage* message);

    Bytes unexpected_limit_;
    long min_record_budget_;
    channel::Channel& channel_;
    Matcher& matcher_;
    Rendezvous& rendezvous_;

    MessagePool pool_;
    Bytes unexpected_bytes_ = 0;
    std::vector<Peer*> paused_;
    std::uint64_t flow_serial_ = 0;

    std::map<std::pair<Source, PeerId>, RemoteQueue> queues_;
    std::set<Envelope> patterns_; // while there are queues: of every posted receive, and of some former ones
    long record_budget_ = 0;      // how many more patterns, queries and queues, before the pauses are renewed
    Matcher ahead_;               // the messages of `rts_ahead`, which do not count as unexpected bytes
};

} // namespace moor::engine

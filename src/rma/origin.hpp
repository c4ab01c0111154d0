// The origin side of a window, for targets whose memory this rank does not map. protocol.hpp has the
// messages.
#pragma once

#include "comm/async_messages.hpp"
#include "rma/fault.hpp"
#include "rma/protocol.hpp"

#include <list>
#include <optional>
#include <unordered_map>

namespace moor::rma {

// Counts the outstanding replies of one request-based operation, such as MPI_Rput.
struct CompletionCounter : RefCounted {
    long pending = 0;
    std::optional<Fault> fault;
};

enum class Completion : bool { local, remote };

// The target memory of an operation, once the displacement has been scaled and checked.
struct TargetRange {
    Rank rank;
    Bytes offset; // of the first item's origin, from the start of the segment
    const datatype::Layout& layout;
    Bytes size; // the number of packed bytes that are accessed
};

// Starting an operation may block while too many are outstanding. An operation is locally complete once its
// replies have arrived. `counter` may be null.
class Origin {
public:
    explicit Origin(comm::AsyncMessages& messages);

    void put(const TargetRange& range, const Buffer& from, CompletionCounter* counter);
    void get(const TargetRange& range, const Buffer& into, CompletionCounter* counter);
    void accumulate(const TargetRange& range, const AccumulateOp& op, const Buffer& operand,
                    const Buffer* old_values, CompletionCounter* counter);
    void compare_and_swap(const TargetRange& range, const void* value, const void* expected, void* old_value);

    // Blocks until the target replies. False if a shared_deferred request must be retried.
    bool lock(Rank target, LockKind kind);

    // The epoch has ended once `complete` has been called too.
    void start_unlock(Rank target, LockKind kind);

    void notify_lock_changed(Rank target);

    static constexpr Rank all_targets = -1;

    // Waits for all operations that have been started so far.
    void complete(Rank target, Completion completion);

    // Counts an operation that goes by the NIC as outstanding, until the returned callback is called with a
    // size other than 0.
    comm::AsyncMessages::Callback track_unordered(Rank target, CompletionCounter* counter)
    {
        outstanding_[target].has_unordered = true;
        return track_reply(target, counter);
    }

    // Waits while too many operations are outstanding.
    void throttle();

    // Keeps an operation's failure for its request, or else for `check_errors`, which throws it only once.
    void record_fault(CompletionCounter* counter, Fault fault);
    void check_errors();

    bool has_pending_unlocks() const { return pending_unlocks_ != 0; }

private:
    using Direction = engine::RmaOp::Direction;

    // Exists only for a target with outstanding operations.
    struct Outstanding {
        long pending = 0;
        bool needs_flush = false;   // operations without a reply were sent since the last flush
        bool has_unordered = false; // an unlock could overtake some operation: RMA, or a bulk transfer
    };

    // One thread's wait for the operations up to `last_serial`. It ignores later ones, since other threads
    // may keep adding them.
    struct FlushWait {
        Rank target;
        std::uint64_t last_serial;
        long pending;
    };

    void wait_for_replies(Rank target, long pending);
    void send_in_pieces(protocol::OpHeader header, const TargetRange& range, const Buffer* from,
                        const Buffer* into, CompletionCounter* counter, Bytes first = 0);
    bool try_contiguous(Direction direction, const TargetRange& range, const Buffer& buffer,
                        CompletionCounter* counter);
    bool try_provider_rma(Direction direction, Rank target, Bytes offset, const Buffer& buffer,
                          CompletionCounter* counter);
    bool try_post_rma(Direction direction, Rank target, Bytes offset, const Buffer& buffer,
                      CompletionCounter* counter);
    const engine::RemoteKey* remote_key_for(Rank target);
    void start_bulk(Direction direction, Rank target, Bytes offset, const Buffer& buffer,
                    CompletionCounter* counter, std::uint64_t serial);
    std::byte* build_message(protocol::OpHeader& header, Bytes data_size);
    void send_message(Rank target);
    void send_header(Rank target, const protocol::OpHeader& header);
    void request_status(Rank target, protocol::Opcode opcode, LockKind kind,
                        comm::AsyncMessages::Callback on_status);

    // Counts one reply as outstanding, until the returned callback is called. A retried operation keeps its
    // serial number, so the flushes that waited for it keep waiting.
    comm::AsyncMessages::Callback track_reply(Rank target, CompletionCounter* counter, std::uint64_t serial);
    comm::AsyncMessages::Callback track_reply(Rank target, CompletionCounter* counter)
    {
        return track_reply(target, counter, ++last_serial_);
    }
    void update_flush_waits(Rank target, std::uint64_t serial, long change);
    int next_tag();

    // Both post the receive for a reply, and return its tag.
    int post_reply(Rank target, const Buffer& into, CompletionCounter* counter);
    int post_reply_piece(Rank target, const Buffer& stream, Bytes first, Bytes size,
                         CompletionCounter* counter);

    comm::AsyncMessages& messages_;
    std::unordered_map<Rank, std::optional<engine::RemoteKey>> remote_keys_; // empty while requested
    std::unordered_map<Rank, Outstanding> outstanding_;
    long pending_ = 0;
    std::uint64_t last_serial_ = 0;
    std::list<FlushWait> flush_waits_;
    long pending_unlocks_ = 0; // those whose reply no call waits for
    long started_rma_ = 0;
    long finished_rma_ = 0;
    std::optional<Fault> fault_;
    int last_tag_ = protocol::first_reply_tag;
    std::byte status_reply_ = {}; // receives status replies, of which only the size matters

    // Scratch buffers. Other threads may use them during any wait, so their contents do not survive one.
    std::vector<StridedRun> runs_;
    std::vector<std::byte> message_;
};

} // namespace moor::rma

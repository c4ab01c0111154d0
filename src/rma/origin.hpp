// The origin's side of a window, for targets whose memory it cannot reach.
#pragma once

#include "comm/async_messages.hpp"
#include "rma/protocol.hpp"

#include <list>
#include <unordered_map>

namespace moor::rma {

// The answers that one request waits for.
struct CompletionCounter : RefCounted {
    long pending = 0;
    bool has_failed = false;
};

enum class Completion : bool { local, remote };

// Items in a target's window.
struct Place {
    Rank rank;
    Bytes origin; // from the start of the window
    const datatype::Layout& layout;
    Bytes size; // how many of their packed bytes are accessed
};

// An access may wait for room, and is locally complete once its answers have come. `tally` may be null.
class Origin {
public:
    explicit Origin(comm::AsyncMessages& mail);

    void write(const Place& place, const Buffer& from, CompletionCounter* tally);
    void read(const Place& place, const Buffer& into, CompletionCounter* tally);
    void update(const Place& place, const AccumulateOp& update, const Buffer& operand,
                const Buffer* old_values, CompletionCounter* tally);
    void compare_and_swap(const Place& place, const void* value, const void* expected, void* old_value);

    // Both wait for the answer.
    bool lock(Rank target, LockKind kind); // false only for a deferring one
    void unlock(Rank target, LockKind kind);

    void nudge(Rank target);

    static constexpr Rank every_target = -1;

    // Waits for the accesses so far.
    void complete(Rank target, Completion completion);

    // Throws a Fault, once, if an access that is complete lay outside a window.
    void check();

private:
    using Direction = link::RmaOp::Direction;

    // Kept only for a target with something under way.
    struct Account {
        long awaited = 0;
        bool is_unconfirmed = false; // it has had orders that are not answered
    };

    // A thread's wait for what was under way when it began. Other threads may add more for ever.
    struct Drain {
        Rank target;
        std::uint64_t last_serial;
        long awaited;
    };

    void drain(Rank target, long awaited);
    void send_in_pieces(protocol::Order order, const Place& place, const Buffer* from, const Buffer* into,
                        CompletionCounter* tally, Bytes first = 0);
    bool move_run(Direction direction, const Place& place, const Buffer& buffer, CompletionCounter* tally);
    bool access_by_provider(Direction direction, Rank target, Bytes offset, const Buffer& buffer,
                            CompletionCounter* tally);
    const channel::RemoteKey* pass_for(Rank target);
    void order_bulk(Direction direction, Rank target, Bytes offset, const Buffer& buffer,
                    CompletionCounter* tally, std::uint64_t serial);
    void wait_for_room();
    std::byte* draft(protocol::Order& order, Bytes data_size);
    void send_draft(Rank target);
    void send_order(Rank target, const protocol::Order& order);
    void ask(Rank target, protocol::Verb verb, LockKind kind = {});

    // An access that is made again keeps its serial, so that the drains which waited for it go on waiting.
    comm::AsyncMessages::Then await(Rank target, CompletionCounter* tally, std::uint64_t serial);
    comm::AsyncMessages::Then await(Rank target, CompletionCounter* tally)
    {
        return await(target, tally, ++last_serial_);
    }
    void count_in_drains(Rank target, std::uint64_t serial, long change);
    int next_tag();

    // Both give the answer's tag.
    int expect(Rank target, const Buffer& into, CompletionCounter* tally);
    int expect_piece(Rank target, const Buffer& stream, Bytes first, Bytes size, CompletionCounter* tally);

    comm::AsyncMessages& mail_;
    std::unordered_map<Rank, std::optional<channel::RemoteKey>> passes_; // none while one is asked for
    std::unordered_map<Rank, Account> accounts_;
    long awaited_ = 0;
    std::uint64_t last_serial_ = 0;
    std::list<Drain> drains_;
    std::optional<Rank> trespassed_;
    int last_tag_ = protocol::first_answer_tag;
    std::byte verdict_ = {}; // only the size of such an answer matters

    // Other threads may come in whenever it waits, so these hold nothing across a wait.
    std::vector<StridedRun> stripes_;
    std::vector<std::byte> draft_;
};

} // namespace moor::rma

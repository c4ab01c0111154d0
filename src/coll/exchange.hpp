// The messages of one collective at one rank. Algorithms start some, and then await the exchange.
#pragma once

#include "coll/task.hpp"
#include "comm/comm.hpp"
#include "datatype/buffer.hpp"

#include <optional>

namespace moor::engine {
struct Request;
}

namespace moor::coll {

using datatype::Buffer;

// In an exchange a plain rank is one of the local group. This names one of the other group.
constexpr Rank in_remote_group(Rank rank)
{
    return ~rank;
}

// The ranks disagree on how much data there is.
struct Mismatch {
    static constexpr Rank unknown = INT32_MAX;

    Rank sender; // as an exchange names it, or unknown
    Bytes sent;
    Bytes expected;
};

// All its messages have one tag, so two ranks must start those between them in the same order.
//
// A mismatch does not stop an algorithm, since other ranks depend on it. But from then on `forward` sends
// empty messages, so that the ranks which would get wrong data see a mismatch too.
class Exchange {
public:
    enum class Mode {
        blocking,    // waits where it is, so a task never suspends
        nonblocking, // tasks suspend, and the engine's progress resumes them
        persistent,  // the same, any number of times
    };

    Exchange(comm::Comm& team, Mode mode)
        : team_(team),
          tag_(mode == Mode::persistent ? team.next_persistent_tag() : team.next_tag()),
          is_blocking_(mode == Mode::blocking)
    {
    }

    Exchange(const Exchange&) = delete;
    Exchange& operator=(const Exchange&) = delete;

    const comm::Comm& comm() const { return team_; }
    bool is_blocking() const { return is_blocking_; }

    // See Team::takes_turns. Only blocking collectives end in the same order at all ranks.
    bool takes_turns() { return team_.size() > 2 && is_blocking_ && team_.is_oversubscribed(); }

    // How to name a rank of the remote group, whether or not that is the local one.
    Rank remote(Rank rank) const { return team_.is_inter() ? in_remote_group(rank) : rank; }

    // The first is for this rank's own data, and the second for data that others have a part in.
    void send(Rank to, const Buffer& data);
    void forward(Rank to, const Buffer& data) { send(to, has_failed() ? Buffer() : data); }

    enum class Fit : bool { exact, up_to };

    // `sent`, if given, gets the size of the message as it was sent.
    void receive(Rank from, const Buffer& data, Fit fit = Fit::exact, Bytes* sent = nullptr);

    // Forwards and receives with a local rank that does the same. Await it next: it may already have waited.
    void swap(Rank with, const Buffer& ours, const Buffer& theirs);

    // This rank's message to itself. It costs nothing if the two are the same.
    void copy(const Buffer& to, const Buffer& from, Fit fit = Fit::exact);

    // Awaiting it waits for the oldest messages, until no more than `limit` are under way.
    struct Window {
        Exchange& exchange;
        int limit;

        bool await_ready() const { return exchange.pending_ <= limit || exchange.settle(limit); }
        void await_suspend(Task::Frame frame) const { exchange.suspend(frame, limit); }
        void await_resume() const {}
    };

    // Waits for all of them.
    Window operator co_await() { return {*this, 0}; }

    bool has_failed() const { return mismatch_.has_value(); }

    // The first.
    const std::optional<Mismatch>& mismatch() const
    {
        Task::throw_if_network_failed();
        return mismatch_;
    }

    void record_mismatch(const Mismatch& mismatch);
    void forget_mismatch() { mismatch_.reset(); }

private:
    struct Message;

    Message& add_message();
    bool settle(int limit);
    void suspend(Task::Frame frame, int limit);
    static void on_oldest_done(engine::Request& request);

    static Message* spare_messages_;

    comm::Comm& team_;
    int tag_;
    int pending_ = 0;
    Message* oldest_ = nullptr;
    Message* newest_ = nullptr;
    bool is_blocking_;
    std::optional<Mismatch> mismatch_;

    Task::Frame waiting_;
    int waiting_limit_ = 0;
};

} // namespace moor::coll

// The point-to-point messages of one collective at one rank. An algorithm starts sends and receives on the
// exchange, and then awaits it.
#pragma once

#include "coll/task.hpp"
#include "comm/comm.hpp"
#include "datatype/buffer.hpp"
#include "util/free_list.hpp"

#include <optional>

namespace moor::engine {
struct Request;
}

namespace moor::coll {

using datatype::Buffer;

// An exchange takes a plain rank to be in the local group. This encodes a rank of an intercommunicator's
// remote group, and decodes it again.
constexpr Rank in_remote_group(Rank rank)
{
    return ~rank;
}

// An error: the ranks disagree on the size of the data.
struct Mismatch {
    static constexpr Rank unknown = INT32_MAX;

    Rank sender; // in the encoding of `in_remote_group`, or `unknown`
    Bytes sent;
    Bytes expected;
};

// All messages of an exchange have the same tag, so two ranks must start the messages between them in the
// same order.
//
// A mismatch does not stop an algorithm, because other ranks depend on this one. From then on `forward` sends
// empty messages, so the ranks that would get wrong data see a mismatch too.
class Exchange {
public:
    enum class Mode {
        blocking,    // awaiting blocks the thread, so a task never suspends
        nonblocking, // tasks suspend, and the engine's progress resumes them
        persistent,  // like nonblocking, but restartable
    };

    Exchange(comm::Comm& comm, Mode mode)
        : comm_(comm),
          tag_(mode == Mode::persistent ? comm.next_persistent_tag() : comm.next_tag()),
          is_blocking_(mode == Mode::blocking)
    {
    }

    Exchange(const Exchange&) = delete;
    Exchange& operator=(const Exchange&) = delete;

    const comm::Comm& comm() const { return comm_; }
    bool is_blocking() const { return is_blocking_; }

    // Lets the progress thread resume the task, which must then run none of the program's code.
    void allow_background_progress() { is_internal_ = true; }

    // See Comm::is_oversubscribed. Only blocking collectives finish in the same order at all ranks, so only
    // they can agree on the answer.
    bool is_oversubscribed() { return comm_.size() > 2 && is_blocking_ && comm_.is_oversubscribed(); }

    // Encodes a rank of the remote group, which in an intracommunicator is the local group.
    Rank remote(Rank rank) const { return comm_.is_inter() ? in_remote_group(rank) : rank; }

    // Use `send` for this rank's own data, and `forward` for data that depends on other ranks' messages.
    void send(Rank to, const Buffer& data);
    void forward(Rank to, const Buffer& data) { send(to, has_failed() ? Buffer() : data); }

    // Whether a message may be shorter than its buffer.
    enum class Fit : bool { exact, up_to };

    // `sent`, if given, gets the size of the message as it was sent.
    void receive(Rank from, const Buffer& data, Fit fit = Fit::exact, Bytes* sent = nullptr);

    // Forwards to and receives from a rank of the local group, which must make the same call. This may block,
    // so start nothing else before awaiting the exchange.
    void sendrecv(Rank with, const Buffer& ours, const Buffer& theirs);

    // A local copy, with the same size check as a receive. It does nothing if the buffers are the same.
    void copy(const Buffer& to, const Buffer& from, Fit fit = Fit::exact);

    // Awaiting a throttle waits for the oldest messages, until at most `limit` are outstanding.
    struct Throttle {
        Exchange& exchange;
        int limit;

        bool await_ready() const { return exchange.pending_ <= limit || exchange.complete_oldest(limit); }
        void await_suspend(Task::Frame frame) const { exchange.suspend(frame, limit); }
        void await_resume() const {}
    };

    // Awaiting the exchange waits for all its outstanding messages.
    Throttle operator co_await() { return {*this, 0}; }

    bool has_failed() const { return mismatch_.has_value(); }

    // The first mismatch that was recorded. Throws if the network has failed.
    const std::optional<Mismatch>& mismatch() const
    {
        Task::throw_if_network_failed();
        return mismatch_;
    }

    void record_mismatch(const Mismatch& mismatch);
    void clear_mismatch() { mismatch_.reset(); }

private:
    struct Message;

    Message& add_message();
    bool complete_oldest(int limit);
    void suspend(Task::Frame frame, int limit);
    static void on_oldest_done(engine::Request& request);

    static FreeList<Message> free_messages_;

    comm::Comm& comm_;
    int tag_;
    int pending_ = 0;
    Message* oldest_ = nullptr;
    Message* newest_ = nullptr;
    bool is_blocking_;
    bool is_internal_ = false;
    std::optional<Mismatch> mismatch_;

    Task::Frame waiting_;
    int waiting_limit_ = 0;
};

} // namespace moor::coll

// The sum, over a window's members, of the NIC locks that each holds when it stops using the NIC.
//
// It is an allreduce on a binary tree that runs from the engine's internal progress, so it needs no call from
// the program. Its end also tells each member that all the others have stopped.
//
// Any member can set it off. The news spreads along the same tree, in one stop message each way on every
// edge.
#pragma once

#include "comm/async_messages.hpp"

#include <cstdint>
#include <functional>
#include <vector>

namespace moor::rma {

// For each target, the holders of its lock, as EpochLock counts them.
using Holdings = std::vector<std::int32_t>;

class Handover {
public:
    using Done = std::function<void(std::int32_t holders)>; // of this rank's lock

    Handover(const comm::Comm& comm, comm::AsyncMessages& messages) : comm_(comm), messages_(messages) {}

    // Every member must call these three, once each and in this order. `on_stop` runs for each neighbour that
    // announces its stop.
    void listen(const std::function<void()>& on_stop);
    void announce_stop();
    void start(Holdings own, Done done);

private:
    Rank parent() const { return (comm_.rank() - 1) / 2; }
    std::vector<Rank> children() const;
    std::vector<Rank> neighbours() const;
    void receive(Rank from, std::function<void(const Holdings&)> action);
    void send(Rank to);
    void send_up();
    void send_down();

    const comm::Comm& comm_;
    comm::AsyncMessages& messages_;
    Holdings sum_;
    std::size_t awaited_children_ = 0;
    Done done_;
};

} // namespace moor::rma

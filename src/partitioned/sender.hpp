// The sending end of a partitioned transfer (MPI_Psend_init). See protocol.hpp.
#pragma once

#include "engine/engine.hpp"
#include "partitioned/protocol.hpp"

#include <optional>
#include <vector>

namespace moor::partitioned {

// Do not destroy it while a partition is in flight.
class Sender {
public:
    Sender(engine::Engine& engine, Buffer buffer);
    Sender(const Sender&) = delete;

    // Sends the setup, without waiting. `envelope` has the communicator's own context. A sender that is never
    // connected discards its partitions, as for MPI_PROC_NULL.
    void connect(PeerId to, const engine::Envelope& envelope);

    // Begins a round, which is done when every partition has been sent.
    void start();
    bool is_done() const { return remaining_ == 0; }

    // Each partition is sent once in a round, in any order.
    int partitions() const { return buffer_.partitions; }
    bool is_ready(int partition) const { return sends_[partition].is_ready; }
    void send(int partition);

private:
    struct PartitionSend : engine::Transfer {
        Sender* owner = nullptr;
        bool is_ready = false;
    };

    engine::Engine& engine_;
    Buffer buffer_;
    std::vector<PartitionSend> sends_;
    std::optional<PeerId> peer_;
    engine::Context context_;
    Count remaining_ = 0;
};

} // namespace moor::partitioned

// The receiving end of a partitioned transfer (MPI_Precv_init). See protocol.hpp.
#pragma once

#include "engine/engine.hpp"
#include "partitioned/protocol.hpp"

#include <memory>
#include <vector>

namespace moor::partitioned {

// It posts one receive for each of the sender's partitions, which need not line up with its own. Do not
// destroy it during a round.
class Receiver {
public:
    Receiver(engine::Engine& engine, Buffer buffer) : engine_(engine), buffer_(std::move(buffer)) {}
    Receiver(const Receiver&) = delete;
    ~Receiver();

    // Posts the receive for the setup. `pattern` has the communicator's own context, and no wildcard. A
    // receiver that is never connected finishes each round at once, as for MPI_PROC_NULL.
    void connect(const engine::Envelope& pattern);

    // Begins a round, even before the setup has arrived.
    void start();
    bool is_done() const { return remaining_ == 0; }

    int partitions() const { return buffer_.partitions; }
    bool has_arrived(int partition) const;

    // Both are known once a round is done. If the sender's buffer is the larger, the data is truncated.
    Bytes sent_size() const { return setup_.partitions * setup_.partition_size; }
    Bytes received_size() const { return received_size_; }

private:
    struct SetupReceive;

    struct PartitionReceive : engine::Transfer {
        Receiver* owner = nullptr;
        bool is_pending = false;
    };

    void on_setup(const Setup& setup);
    void post_receives();
    void on_received(Count index);

    // These take indices of the sender's partitions.
    bool have_arrived(Count first, Count last) const;
    Bytes offset_of(Count index) const;
    datatype::Buffer destination_of(Count index) const;

    engine::Engine& engine_;
    Buffer buffer_;
    SetupReceive* setup_receive_ = nullptr; // until the setup has arrived
    Setup setup_;
    Bytes received_size_ = 0;
    std::vector<PartitionReceive> receives_;
    Count remaining_ = 0;
    std::unique_ptr<std::byte[]> staging_; // only if the sender's partitions end inside noncontiguous items
};

} // namespace moor::partitioned

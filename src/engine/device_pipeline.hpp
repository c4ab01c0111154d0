// One end of a large message that leaves or enters device memory by way of the host.
//
// The message goes in pieces. Each is an ordinary message in a private context, with its index as its tag, so
// it has every protocol, every rail and failover. The device copies some pieces to or from pinned memory
// while others travel. An end whose data is plain uses that in place.
#pragma once

#include "datatype/device_copy.hpp"
#include "engine/request.hpp"

namespace moor::engine {

class Engine;

class DevicePipeline {
public:
    enum class End : bool { sender, receiver };

    DevicePipeline(Engine& engine, End end, PeerId peer, const Context& context, const datatype::Placed& data,
                   Bytes size);

    // Tells whether anything happened.
    bool advance();

    bool is_done() const { return finished_ == size_; }
    void wait_for_copies() const;

private:
    // A sender copies and then sends. A receiver receives and then copies.
    struct Slot {
        enum class Step : std::uint8_t { idle, copying, travelling };

        Step step = Step::idle;
        Bytes offset = 0;
        Bytes size = 0;
        Transfer message;
        datatype::PendingCopy copy;

        memory::Block pinned;
        std::unique_ptr<std::byte[]> pageable;
    };

    bool advance(Slot& slot);
    bool try_get_memory(Slot& slot);
    datatype::Placed staging_of(const Slot& slot) const;
    void start_copy(Slot& slot);
    void start_message(Slot& slot);

    Engine& engine_;
    End end_;
    PeerId peer_;
    Context context_;
    datatype::Placed data_;
    Bytes size_;
    Bytes piece_size_;

    Bytes begun_ = 0;
    Bytes finished_ = 0;
    std::array<Slot, 4> slots_;
};

} // namespace moor::engine

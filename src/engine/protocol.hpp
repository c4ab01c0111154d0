// The kinds and layouts of the packets that engines exchange.
//
// A small message is one `eager` packet: an Envelope, and then the data. Each group below names the
// header that describes its packets and states.
#pragma once

#include "channel/packet.hpp"
#include "engine/request.hpp"
#include "memory/device.hpp"

namespace moor::engine::protocol {

constexpr channel::Kind eager{0};

// envelope_slots.hpp
constexpr channel::Kind eager_bind{24}; // like `eager`

// The kind names the slot, and the packet has a tag and then the data.
constexpr std::uint32_t first_eager_short = 32;

constexpr channel::Kind eager_short(std::uint32_t slot)
{
    return static_cast<channel::Kind>(first_eager_short + slot);
}

// rendezvous.hpp
constexpr channel::Kind rts{1};
constexpr channel::Kind fin{2};
constexpr channel::Kind cts{3};
constexpr channel::Kind data{4};
constexpr channel::Kind cancel{5};
constexpr channel::Kind cancel_ack{6};

// Request to send.
struct Rts {
    Envelope envelope;
    RequestId sender_id;
    Bytes size;
    std::uint64_t address; // of the data in a local sender, or 0 if it cannot be read by CMA
};

constexpr std::uint64_t in_device_memory = 1; // in place of an address

// Clear to send: asks for the message in `data` packets, from `offset` on.
struct Cts {
    RequestId sender_id;
    RequestId receiver_id;
    Bytes offset;
    Bytes accepted_size; // how much of the message the receiver takes in all
};

struct Reply {
    RequestId sender_id;
};

struct Data {
    RequestId receiver_id;
};

// long_eager.hpp
constexpr channel::Kind eager_first{17};
constexpr RequestId continues_eager = 0;

// Beyond this, two copies take longer than the round trip of a rendezvous, even on a large network.
constexpr Bytes max_long_eager = 128 * KiB;

struct EagerFirst {
    Envelope envelope;
    Bytes size;
};

// shm_rendezvous.hpp
constexpr channel::Kind cma_write_request{8};
constexpr channel::Kind cma_write_done{9};
constexpr channel::Kind rts_push{10};
constexpr channel::Kind push_data{11};
constexpr channel::Kind cma_failed{16};

struct CmaWriteRequest {
    RequestId sender_id;
    RequestId receiver_id;
    std::uint64_t address; // in the receiver's memory
    Bytes offset;
    Bytes size;
};

struct CmaWriteDone {
    RequestId receiver_id;
    std::uint64_t has_written;
};

// device_rendezvous.hpp
constexpr channel::Kind device_cts{18};
constexpr channel::Kind device_reply{19};
constexpr channel::Kind forget{20};

struct Allocation {
    std::uint64_t id;
    std::uint64_t start; // in its owner
    std::uint64_t size;
};

struct SharedBuffer {
    memory::ShareHandle handle;
    Allocation allocation;
    Bytes offset;
};

struct DeviceCts {
    RequestId sender_id;
    RequestId receiver_id;
    Bytes accepted_size;
    Context context; // of the pieces
};

struct DeviceReply {
    RequestId receiver_id;
    std::uint64_t has_written;
    Context context; // the same again
};

struct Forget {
    std::uint64_t allocation_id;
    std::uint64_t start;
};

// flow_control.hpp
constexpr channel::Kind flow{7};
constexpr channel::Kind deferring{12};
constexpr channel::Kind tag_query{13};
constexpr channel::Kind rts_ahead{14};
constexpr channel::Kind in_order{15};

struct Flow {
    std::uint64_t serial; // these packets can overtake each other, so the highest serial counts
    std::uint64_t is_paused;
};

struct Deferring {
    Envelope envelope;        // with any_tag
    std::uint64_t is_renewed; // the queue existed before this pause
};

} // namespace moor::engine::protocol

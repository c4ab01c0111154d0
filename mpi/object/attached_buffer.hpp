// The buffer that the program has attached for MPI_Bsend: to the process, a session or a communicator.
#pragma once

#include "engine/request.hpp"
#include "util/ref.hpp"

namespace moor::mpi {

// The program's memory serves only as a budget, and is never touched. Copies go on the heap, so free space
// cannot fragment, and a send that can leave at once is not copied at all.
class AttachedBuffer : public RefCounted {
public:
    // MPI_BUFFER_AUTOMATIC has no limit, and its size is 0.
    AttachedBuffer(void* address, Bytes size);

    void* address() const { return address_; }
    Bytes size() const { return size_; }

    // Throws MPI_ERR_BUFFER if there is no room.
    void send(PeerId to, const engine::Envelope& envelope, const datatype::Buffer& data);

    // Whether every message that was buffered before `mark()` gave this value has been sent.
    std::uint64_t mark() const { return next_serial_; }
    bool has_sent_up_to(std::uint64_t mark) const;

    // Waits for the messages that are in the buffer now.
    void flush();

private:
    struct BufferedMessage;

    bool has_room_for(Bytes cost) const;
    static void on_sent(engine::Request& request);

    void* address_;
    Bytes size_;
    Bytes used_ = 0;
    std::uint64_t next_serial_ = 0;
    List<BufferedMessage, BufferedMessage> messages_; // oldest first
};

// The buffer of MPI_Buffer_attach.
Ref<AttachedBuffer>& process_buffer();

} // namespace moor::mpi

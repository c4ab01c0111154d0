// A message that a matched probe has claimed, and that is still to be received.
#pragma once

#include "engine/matcher.hpp"
#include "mpi/object/communicator.hpp"

namespace moor::mpi {

class Message : public Object {
public:
    using Handle = MPI_Message;
    static constexpr Handle null_handle = MPI_MESSAGE_NULL;
    static constexpr int error_class = MPI_ERR_REQUEST;
    static constexpr const char* noun = "message";
    static void define_predefined() { predefine(MPI_MESSAGE_NO_PROC, make_ref<Message>()); }

    // Both are null in MPI_MESSAGE_NO_PROC.
    engine::UnexpectedMessage* claimed = nullptr;
    Ref<Communicator> comm;
};

inline ErrorTarget* message_error_target(const MPI_Message* handle)
{
    const Message* message = error_target<Message>(handle);
    return message != nullptr ? message->comm.get() : nullptr;
}

} // namespace moor::mpi

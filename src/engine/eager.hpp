// Completing a receive whose data has come with the envelope.
#pragma once

#include "engine/request_table.hpp"
#include "util/copy.hpp"

#include <algorithm>

namespace moor::engine {

inline void deliver_eager(RequestTable& requests, Transfer& receive, const Envelope& envelope,
                          channel::Packet data)
{
    const Bytes sent_size = std::ssize(data);
    const Bytes size = std::min(sent_size, receive.buffer.size);
    if (receive.buffer.is_plain()) [[likely]] {
        copy_bytes(receive.buffer.address, data.data(), size);
    } else {
        datatype::unpack(receive.buffer, 0, data.data(), size);
    }
    const Outcome outcome = size < sent_size ? Outcome::truncated : Outcome::success;
    receive.status = {envelope.source, envelope.tag, size, sent_size, outcome};
    receive.stage = Transfer::Stage::idle;
    requests.finish(receive);
}

} // namespace moor::engine

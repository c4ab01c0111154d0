// The protocol of partitioned communication, and the buffer description that both ends use.
//
//   message     context                                      tag              payload
//   setup       the communicator's partitioned subcontext    the program's    Setup
//   partition   the private context named in the setup       its index        the partition's data
//
// The sender sends the setup once, when it is initialized. So sends and receives pair up in the order of
// their initialization. In each round, each of the sender's partitions then travels as one ordinary message.
#pragma once

#include "datatype/layout.hpp"
#include "engine/envelope.hpp"

namespace moor::partitioned {

struct Setup {
    engine::Context context;
    Count partitions = 0;
    Bytes partition_size = 0;
};

// `partitions` times `count` items of one datatype. That product must not overflow.
struct Buffer {
    std::byte* origin = nullptr;
    Ref<const datatype::Layout> layout;
    int partitions = 0;
    Count count = 0; // items in each partition

    Bytes partition_size() const { return partitions == 0 ? 0 : count * layout->size(); }
    datatype::Buffer whole() const { return layout->buffer(origin, partitions * count); }

    datatype::Buffer items(Count first, Count length) const
    {
        return layout->buffer(layout->item(origin, first), length);
    }
};

} // namespace moor::partitioned

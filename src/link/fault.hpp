// The failure of a transfer, as opposed to a lack of memory or a peer's breach of the protocol.
#pragma once

#include "util/error.hpp"
#include "util/ids.hpp"

#include <optional>
#include <string>

namespace moor::link {

// The job's report adds the ports at both ends, and their counters.
class Fault : public Error {
public:
    Fault(const std::string& text, std::optional<PeerId> other_end) : Error(text), peer(other_end) {}

    std::optional<PeerId> peer;
};

} // namespace moor::link

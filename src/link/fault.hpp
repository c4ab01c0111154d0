// The exception for a failed network transfer, as opposed to a lack of memory or a peer's protocol violation.
#pragma once

#include "util/error.hpp"
#include "util/ids.hpp"

#include <optional>
#include <string>

namespace moor::link {

// The hub's report adds the NIC ports at both ends, and their error counters.
class Fault : public Error {
public:
    Fault(const std::string& text, std::optional<PeerId> other_end) : Error(text), peer(other_end) {}

    std::optional<PeerId> peer;
    bool is_local = false; // this process lacks a resource, so a new connection would fail too
};

} // namespace moor::link

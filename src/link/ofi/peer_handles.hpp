// An endpoint's peers: their libfabric addresses, and the faults of transfers with them.
#pragma once

#include "link/fault.hpp"
#include "link/ofi/endpoint.hpp"
#include "link/ofi/operation.hpp"

#include <rdma/fi_errno.h>

#include <functional>
#include <unordered_map>
#include <vector>

namespace moor::link::ofi {

// Callbacks that give a peer's address on first use, and its name for an error message.
struct AddressBook {
    std::function<plan::FabricAddress(PeerId)> address_of;
    std::function<std::string(PeerId)> describe;
};

// An operation that libfabric has refused, or has completed with an error.
class TransferFault : public Fault {
public:
    TransferFault(const std::string& text, std::optional<PeerId> other_end, const char* failed_call,
                  plan::FaultCode error)
        : Fault(text, other_end), call(failed_call), code(error)
    {
        is_local = call != nullptr && code.number == FI_ENOMEM;
    }

    const char* call; // null for a completion
    plan::FaultCode code;
};

class PeerHandles {
public:
    PeerHandles(Endpoint& endpoint, AddressBook book) : endpoint_(endpoint), book_(std::move(book)) {}

    fi_addr_t handle_of(PeerId peer)
    {
        const auto index = static_cast<std::size_t>(peer);
        if (index < handles_.size() && handles_[index] != FI_ADDR_NOTAVAIL) [[likely]] {
            return handles_[index];
        }
        return insert(peer);
    }

    plan::FabricAddress address_of(PeerId peer) const;
    void set_address(PeerId peer, plan::FabricAddress address); // in place of the book's

    // Takes the result of posting an operation. Returns false for FI_EAGAIN, and throws a Fault for an error.
    bool accepted(ssize_t result, const char* call, PeerId peer) const
    {
        if (result != 0 && result != -FI_EAGAIN) [[unlikely]] {
            fail_to_post(static_cast<int>(-result), call, peer);
        }
        return result == 0;
    }

    // Remembers a peer's first failure, since later ones are only flushes. Returns whether this is the first.
    bool note_failure(PeerId peer, plan::FaultCode code) { return failures_.try_emplace(peer, code).second; }
    void forget_failure(PeerId peer) { failures_.erase(peer); }

    // Ends an operation whose completion has failed, and throws the Fault. The provider may not name one.
    [[noreturn]] void fail_transfer(Operation* operation, plan::FaultCode code, Listener& listener);

private:
    fi_addr_t insert(PeerId peer);
    [[noreturn]] void fail_to_post(int error, const char* call, PeerId peer) const;

    Endpoint& endpoint_;
    std::vector<fi_addr_t> handles_; // by PeerId
    AddressBook book_;
    std::unordered_map<PeerId, plan::FabricAddress> new_addresses_;
    std::unordered_map<PeerId, plan::FaultCode> failures_;
};

} // namespace moor::link::ofi

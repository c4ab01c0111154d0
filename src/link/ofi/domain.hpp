// One provider on one NIC: libfabric's fabric and domain, and the memory that is registered with them. A
// domain outlasts its endpoints.
#pragma once

#include "link/link.hpp"
#include "link/ofi/handles.hpp"
#include "link/ofi/registration.hpp"
#include "plan/fault_table.hpp"
#include "plan/rail.hpp"
#include "plan/rxm_pools.hpp"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <optional>
#include <span>

namespace moor::link::ofi {

// Returns fi_getinfo's list of the providers and NICs that meet Moor's needs, or null if there is none.
Info query_providers();

// Whether the provider is ofi_rxd, which makes datagrams reliable in software.
bool is_rxd(const fi_info& info);

// ofi_rxd (1.17 and 2.x) loses its position in a message of several datagrams, and hangs, if a buffer is
// posted meanwhile for an unexpected message. So on ofi_rxd every message must fit in one datagram.
std::size_t max_safe_message(const fi_info& info);

// Whether the provider is ofi_rxm over verbs' reliable connections.
bool is_verbs_rxm(const fi_info& info);

class Domain {
public:
    // Throws a FabricError.
    explicit Domain(const plan::Rail& rail);
    Domain(const Domain&) = delete;
    Domain& operator=(const Domain&) = delete;

    fid_fabric* fabric() const { return fabric_.get(); }
    fid_domain* get() const { return domain_.get(); }
    fi_info& info() const { return *info_; }
    const std::string& description() const { return description_; }
    RmaSupport rma_support() const { return rma_support_; }
    bool needs_registration() const { return (info_->domain_attr->mr_mode & FI_MR_LOCAL) != 0; }
    const plan::RxmPools& pools() const { return pools_; }

    // How much more of the program's memory may be registered.
    Bytes pinnable() const { return pinnable_; }

    // The longest transfer from or to the program's memory.
    Bytes max_transfer() const;

    // See Endpoint, through which these are called. A provider may need a region bound to `endpoint`.
    Registration register_memory(fid_ep* endpoint, std::span<const std::byte> memory, std::uint64_t access);
    std::optional<Registration> try_register(fid_ep* endpoint, std::span<const std::byte> memory,
                                             std::uint64_t access);

    // Throws a FabricError that names the call and the rail, if `result` is negative.
    void check(long result, const char* call) const;

    // Calls `create` with a place for the new object, and checks its result.
    template <class Object>
    void open(Owned<Object>& owner, const char* call, auto create) const
    {
        Object* object = nullptr;
        check(create(&object), call);
        owner.reset(object);
    }

    // Describes a fault code, with its likely cause and what to try.
    plan::Finding explain(plan::FaultCode code) const;
    plan::FaultCode code_of(const fi_cq_err_entry& error) const;

private:
    std::uint64_t random_key() const;

    std::string description_;
    RmaSupport rma_support_;
    Info info_;
    Owned<fid_fabric> fabric_;
    Owned<fid_domain> domain_;
    plan::RxmPools pools_;
    Bytes pinnable_ = 0;
    std::uint64_t next_key_ = 1;
};

} // namespace moor::link::ofi

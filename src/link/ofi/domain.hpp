// One provider on one NIC: libfabric's fabric and domain, and the memory that is registered with them. A
// domain outlasts its endpoints, and has one at a time.
#pragma once

#include "link/link.hpp"
#include "link/ofi/handles.hpp"
#include "link/ofi/registry.hpp"
#include "plan/fault_table.hpp"
#include "plan/gpu_path.hpp"
#include "plan/providers.hpp"
#include "plan/rail.hpp"
#include "plan/rxm_pools.hpp"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <optional>

namespace moor::link::ofi {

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
    const plan::Provider& provider() const { return provider_; }
    RmaSupport rma_support() const;
    bool needs_registration() const { return (info_->domain_attr->mr_mode & FI_MR_LOCAL) != 0; }
    plan::GpuPath gpu_path() const { return gpu_path_; } // an endpoint makes a further check
    const plan::RxmPools& pools() const { return pools_; }

    // How much more of the program's memory may be registered.
    Bytes pinnable() const { return registry_->pinnable(); }

    // The longest message that the provider handles safely.
    std::size_t max_message() const;

    // The longest transfer from or to the program's memory.
    Bytes max_transfer() const;

    Registry& registry() { return *registry_; }

    // Whether the provider has refused to close an endpoint, which may then still use the program's memory.
    bool has_stuck_endpoint() const { return has_stuck_endpoint_; }
    void note_stuck_endpoint() { has_stuck_endpoint_ = true; }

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
    void open_domain(const plan::Rail& rail);

    plan::Provider provider_;
    std::string description_;
    Info info_;
    Owned<fid_fabric> fabric_;
    Owned<fid_domain> domain_;
    plan::RxmPools pools_;
    std::optional<Registry> registry_;
    bool has_stuck_endpoint_ = false;
    plan::GpuPath gpu_path_ = plan::GpuPath::no_gpu;
};

} // namespace moor::link::ofi

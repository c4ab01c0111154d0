// A libfabric RDM endpoint with its fabric, domain, address vector and completion queue. Ranks and probers
// open it in the same way.
#pragma once

#include "link/link.hpp"
#include "link/ofi/rxd_progress.hpp"
#include "plan/fault_table.hpp"
#include "plan/rail.hpp"
#include "util/error.hpp"
#include "util/ids.hpp"

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <memory>
#include <span>

namespace moor::link::ofi {

struct CloseFid {
    template <class Object>
    void operator()(Object* object) const
    {
        fi_close(&object->fid);
    }
};

template <class Object>
using Owned = std::unique_ptr<Object, CloseFid>;

struct FreeInfo {
    void operator()(fi_info* info) const;
};

using Info = std::unique_ptr<fi_info, FreeInfo>;

// A libfabric call that failed.
class FabricError : public Error {
public:
    FabricError(const std::string& text, const char* failed_call, int error)
        : Error(text), call(failed_call), code(error)
    {
    }

    const char* call;
    int code; // positive, such as FI_ENODATA
};

// Returns fi_getinfo's list of the providers and NICs that meet Moor's needs, or null if there is none.
Info query_providers();

// A registered memory region. Empty if the provider needs no registration.
struct Registration {
    Owned<fid_mr> region;
    void* descriptor = nullptr;
};

// Whether the provider is ofi_rxd, which makes datagrams reliable in software.
bool is_rxd(const fi_info& info);

// ofi_rxd (1.17 and 2.x) loses its position in a message of several datagrams, and hangs, if a buffer is
// posted meanwhile for an unexpected message. So on ofi_rxd every message must fit in one datagram.
std::size_t max_safe_message(const fi_info& info);

// Whether the provider is ofi_rxm over verbs' reliable connections.
bool is_verbs_rxm(const fi_info& info);

// Supports untagged and tagged messages. Every operation takes an fi_context2, and completes in `queue()` in
// the format FI_CQ_FORMAT_MSG.
class Endpoint {
public:
    // `peers` is how many addresses may be inserted. Throws a FabricError.
    Endpoint(const plan::Rail& rail, std::size_t peers);
    ~Endpoint() { close(); }

    fid_ep* get() const { return endpoint_.get(); }
    fid_cq* queue() const { return queue_.get(); }
    const fi_info& info() const { return *info_; }
    const std::string& description() const { return description_; }

    plan::FabricAddress address() const;
    fi_addr_t insert(const plan::FabricAddress& peer);
    bool needs_registration() const { return (info_->domain_attr->mr_mode & FI_MR_LOCAL) != 0; }
    Registration register_memory(std::span<const std::byte> memory, std::uint64_t access = FI_SEND | FI_RECV);

    RmaSupport rma_support() const { return rma_support_; }
    Registration export_memory(std::span<std::byte> memory);

    // Stops all traffic. Call it before freeing memory that operations still use.
    void close();

    // Throws a FabricError that names the call and the rail, if `result` is negative.
    void check(long result, const char* call) const;

    // Describes a fault code, with its likely cause and what to try.
    plan::Finding explain(plan::FaultCode code) const;
    plan::FaultCode code_of(const fi_cq_err_entry& error) const;

private:
    Registration register_region(std::span<const std::byte> memory, std::uint64_t access, std::uint64_t key);

    std::string description_;
    RmaSupport rma_support_;
    Info info_;
    Owned<fid_fabric> fabric_;
    Owned<fid_domain> domain_;
    Owned<fid_av> address_vector_;
    Owned<fid_cq> queue_;
    Owned<fid_ep> endpoint_;
    std::optional<RxdProgress> rxd_progress_;
    std::uint64_t next_key_ = 1;
    std::size_t inserted_ = 0;
};

} // namespace moor::link::ofi

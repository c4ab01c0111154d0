// The context of a libfabric operation, which handles its own completion.
#pragma once

#include "link/link.hpp"
#include "plan/fault_table.hpp"

#include <rdma/fabric.h>
#include <rdma/fi_eq.h>

namespace moor::link::ofi {

// An entry of the endpoint's completion queue.
using Completion = fi_cq_data_entry;

// It must stay in place from when it is posted until it completes, or the endpoint is closed.
class Operation : private fi_context2 {
public:
    // What to pass to libfabric, and the way back from a completion.
    void* context() { return static_cast<fi_context2*>(this); }
    static Operation* of(void* context)
    {
        return static_cast<Operation*>(static_cast<fi_context2*>(context));
    }

    virtual void on_complete(const Completion& completion, Listener& listener) = 0;

    // Returns whether the failure is harmless. If not, `on_failed` is called, and a Fault is thrown.
    virtual bool recover(plan::FaultCode) { return false; }
    virtual void on_failed(Listener& listener) { on_complete({}, listener); }

    // Whether the data comes from `peer`, for an error message.
    virtual bool is_incoming() const { return false; }

    PeerId peer = {};

protected:
    Operation() : fi_context2() {}
    ~Operation() = default;
};

} // namespace moor::link::ofi

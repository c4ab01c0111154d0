// Owners of libfabric's objects, and the exception for a libfabric call that failed.
#pragma once

#include "util/error.hpp"

#include <rdma/fabric.h>

#include <memory>
#include <string>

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

class FabricError : public Error {
public:
    FabricError(const std::string& text, const char* failed_call, int error)
        : Error(text), call(failed_call), code(error)
    {
    }

    const char* call;
    int code; // positive, such as FI_ENODATA
};

} // namespace moor::link::ofi

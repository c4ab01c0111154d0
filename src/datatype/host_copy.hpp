// Items where the CPU can touch them: in place if they are in host memory, and otherwise in a copy.
#pragma once

#include "datatype/layout.hpp"

#include <memory>

namespace moor::datatype {

// The layout must outlive it.
class HostCopy {
public:
    HostCopy(const Layout& layout, const void* origin, Count count)
        : original_(layout.buffer(origin, count)), origin_(displace(origin, 0))
    {
        if (has_device_memory(original_)) [[unlikely]] {
            const Span span = layout.span(count);
            memory_ = std::make_unique_for_overwrite<std::byte[]>(span.size);
            origin_ = span.origin_in(memory_.get());
            copy_ = layout.buffer(origin_, count);
        }
    }

    HostCopy(const void* address, Bytes size) : HostCopy(layout_of(Element::byte), address, size) {}

    std::byte* origin() const { return origin_; }

    // A copy starts uninitialized. This fills it, and returns its origin.
    std::byte* load() const
    {
        copy(copy_, original_, copy_.size);
        return origin_;
    }

    void store() const { copy(original_, copy_, copy_.size); }

private:
    Buffer original_;
    Buffer copy_;
    std::byte* origin_;
    std::unique_ptr<std::byte[]> memory_;
};

} // namespace moor::datatype

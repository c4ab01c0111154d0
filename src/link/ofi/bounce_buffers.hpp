// Registered buffers of one size, for data that is cheaper to copy than to register. They are allocated when
// the first is needed.
#pragma once

#include "link/ofi/endpoint.hpp"
#include "os/mapping.hpp"

#include <optional>
#include <vector>

namespace moor::link::ofi {

class BounceBuffers {
public:
    BounceBuffers(Bytes size, Bytes count) : size_(size), count_(count) {}

    // Null if `size` is too long, all buffers are in use, or they cannot be registered.
    std::byte* take(Endpoint& endpoint, Bytes size)
    {
        if (size <= size_ && memory_.size() == 0) [[unlikely]] {
            allocate(endpoint);
        }
        if (size > size_ || free_.empty()) {
            return nullptr;
        }
        std::byte* buffer = free_.back();
        free_.pop_back();
        return buffer;
    }

    void give_back(std::byte* buffer) { free_.push_back(buffer); }
    void* descriptor() const { return registration_ ? registration_->descriptor : nullptr; }

private:
    void allocate(Endpoint& endpoint)
    {
        memory_ = os::Mapping::anonymous(size_ * count_);
        registration_ =
            endpoint.try_register({memory_.data(), std::size_t(memory_.size())}, FI_READ | FI_WRITE);
        for (Bytes index = 0; registration_ && index < count_; index++) {
            free_.push_back(memory_.data() + index * size_);
        }
    }

    Bytes size_;
    Bytes count_;
    os::Mapping memory_;
    std::optional<Registration> registration_;
    std::vector<std::byte*> free_;
};

} // namespace moor::link::ofi

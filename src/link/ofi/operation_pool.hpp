// Operations or regions of one kind, which stay in place and are reused without the allocator.
#pragma once

#include "util/free_list.hpp"

#include <deque>

namespace moor::link::ofi {

// T needs a member `T* next`.
template <class T>
class OperationPool {
public:
    // A new operation is constructed from `part`. A reused one still has the values of its last use.
    T& take(auto& part) { return free_.empty() ? all_.emplace_back(part) : free_.pop(); }
    void release(T& operation) { free_.push(operation); }

    // Whether in use or not.
    std::deque<T>& all() { return all_; }

private:
    std::deque<T> all_;
    FreeList<T> free_;
};

} // namespace moor::link::ofi

// An intrusive LIFO list of unused objects, so that the hot path can reuse them without the allocator.
#pragma once

#include <utility>

namespace moor {

// T needs a member `T* next`, which the list uses only while it holds the object. The list neither owns nor
// constructs its objects, and is not thread-safe. It can be `constinit`, and T may be incomplete there.
template <class T>
class FreeList {
public:
    bool empty() const { return first_ == nullptr; }

    void push(T& item) { item.next = std::exchange(first_, &item); }

    // The list must not be empty.
    T& pop() { return *std::exchange(first_, first_->next); }

    // `pop` in two steps, for a caller that may throw in between. Passing the object back saves a load.
    T& front() const { return *first_; }
    void remove_front(const T& item) { first_ = item.next; }

private:
    T* first_ = nullptr;
};

} // namespace moor

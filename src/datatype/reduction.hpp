// Reduction operators, and their application to the items of a layout in collectives and accumulates.
#pragma once

#include "datatype/layout.hpp"
#include "memory/location.hpp"
#include "memory/work.hpp"

#include <atomic>

namespace moor::datatype {

using memory::Operation;

// Sets out[i] = left[i] op right[i] in arrays of one kind of element, at any alignment. `out` must either
// equal an operand or overlap neither.
using Kernel = void (*)(const void* left, const void* right, void* out, Count count);

// The best kernel for this CPU, or null if the operation is not defined for the element.
Kernel choose_kernel(Operation operation, Element element);

// Like choose_kernel, but cached.
inline Kernel find_kernel(Operation operation, Element element)
{
    static constinit std::atomic<Kernel> known[std::size_t(Operation::no_op) + 1][element_kinds + 1];
    std::atomic<Kernel>& entry = known[std::size_t(operation)][std::size_t(element)];
    Kernel kernel = entry.load(std::memory_order_relaxed);
    if (kernel == nullptr) [[unlikely]] {
        kernel = choose_kernel(operation, element);
        entry.store(kernel, std::memory_order_relaxed);
    }
    return kernel;
}

// The kernel that runs on any CPU of this architecture. It gives the same bits as the best one.
Kernel find_portable_kernel(Operation operation, Element element);

// A user-defined operator, already bound to its datatype.
class UserOperator : public RefCounted {
public:
    virtual void apply(const void* left, void* right_and_out, Count count) const = 0;
};

// An operator bound to a layout. It is cheap to copy, and keeps its layout and user operator alive. Every
// address is the origin of `count` items in the layout. The left operand comes from the lower ranks.
class Reduction {
public:
    // The layout holds one kind of element, and `kernel` does the operation for that kind.
    Reduction(Operation operation, Kernel kernel, const Layout& layout)
        : kernel_(kernel), is_array_(layout.is_element()), operation_(operation), layout_(&layout)
    {
    }

    Reduction(Operation operation, const Layout& layout)
        : Reduction(operation, find_kernel(operation, layout.element()), layout)
    {
    }

    Reduction(Ref<const UserOperator> user_operator, bool commutative, const Layout& layout)
        : commutative_(commutative), layout_(&layout), user_operator_(std::move(user_operator))
    {
    }

    const Layout& layout() const { return *layout_; }
    bool is_commutative() const { return commutative_; }
    bool is_built_in() const { return kernel_ != nullptr; }

    // The device on which `count` items of scratch data are best kept, beside an operand. Null for the host.
    memory::Device* device_for(const void* operand, Count count) const
    {
        return memory::may_have_driver() ? find_device(operand, count) : nullptr;
    }

    // right = left op right, as with an MPI_User_function.
    void apply(const void* left, void* right, Count count) const { apply(left, right, right, count); }

    // out = left op right. `out` must either equal an operand or overlap neither. With a user operator this
    // costs no copy if `out` is `right`, two if it is `left`, and otherwise one.
    void apply(const void* left, const void* right, void* out, Count count) const
    {
        if (is_array_ && !memory::may_have_driver()) [[likely]] {
            kernel_(left, right, out, count);
        } else if (is_built_in()) {
            apply_built_in(left, right, out, count);
        } else {
            apply_user_operator(left, right, out, count);
        }
    }

private:
    memory::Device* find_device(const void* operand, Count count) const;
    void apply_built_in(const void* left, const void* right, void* out, Count count) const;
    void apply_user_operator(const void* left, const void* right, void* out, Count count) const;

    Kernel kernel_ = nullptr;
    bool is_array_ = false;
    bool commutative_ = true;
    Operation operation_ = Operation::no_op;
    Ref<const Layout> layout_;
    Ref<const UserOperator> user_operator_;
};

} // namespace moor::datatype

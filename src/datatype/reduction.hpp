// An operator bound to a layout, as collectives and accumulates apply it.
#pragma once

#include "datatype/layout.hpp"

#include <atomic>

namespace moor::datatype {

enum class Operation : std::uint8_t {
    max,
    min,
    sum,
    product,
    logical_and,
    logical_or,
    logical_xor,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    max_location,
    min_location,
    replace, // gives the left operand
    no_op,   // gives the right operand
};

// Sets out[i] = left[i] op right[i] in arrays of one kind of element, at any alignment.
// `out` is either one of the operands or apart from both.
using Kernel = void (*)(const void* left, const void* right, void* out, Count count);

// The best kernel for this CPU, or null if the operation is not defined for the element.
Kernel choose_kernel(Operation operation, Element element);

// The same, from memory after the first time.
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

// The one for any CPU of this architecture. It gives the same bits.
Kernel find_portable_kernel(Operation operation, Element element);

// A user's operator, which already knows its datatype.
class UserOperator : public RefCounted {
public:
    virtual void apply(const void* left, void* right_and_out, Count count) const = 0;
};

// A value that is cheap to copy, and keeps its layout and callback alive. Every address is the origin of
// `count` items in the layout. The left operand is the one from the lower ranks.
class Reduction {
public:
    // The layout holds one kind of element, and `kernel` is for that kind.
    Reduction(Kernel kernel, const Layout& layout)
        : kernel_(kernel), is_array_(layout.is_element()), layout_(&layout)
    {
    }

    Reduction(Operation operation, const Layout& layout)
        : Reduction(find_kernel(operation, layout.element()), layout)
    {
    }

    Reduction(Ref<const UserOperator> callback, bool commutative, const Layout& layout)
        : commutative_(commutative), layout_(&layout), callback_(std::move(callback))
    {
    }

    const Layout& layout() const { return *layout_; }
    bool is_commutative() const { return commutative_; }
    bool is_built_in() const { return kernel_ != nullptr; }

    // right = left op right, as with an MPI_User_function.
    void apply(const void* left, void* right, Count count) const { apply(left, right, right, count); }

    // out = left op right, where `out` is either one of the operands or apart from both. For a callback
    // it costs a copy unless `out` is `right`, and two if it is `left`.
    void apply(const void* left, const void* right, void* out, Count count) const
    {
        if (is_array_) [[likely]] {
            kernel_(left, right, out, count);
        } else if (is_built_in()) {
            apply_to_derived(left, right, out, count);
        } else {
            apply_callback(left, right, out, count);
        }
    }

private:
    void apply_to_derived(const void* left, const void* right, void* out, Count count) const;
    void apply_callback(const void* left, const void* right, void* out, Count count) const;

    Kernel kernel_ = nullptr;
    bool is_array_ = false;
    bool commutative_ = true;
    Ref<const Layout> layout_;
    Ref<const UserOperator> callback_;
};

} // namespace moor::datatype

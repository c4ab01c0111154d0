// The layout of a datatype: where the bytes of one item are, relative to the item's origin.
#pragma once

#include "datatype/buffer.hpp"
#include "datatype/element.hpp"
#include "util/ids.hpp"
#include "util/ref.hpp"

#include <array>
#include <cstdint>

namespace moor::datatype {

struct Shape;
struct Signature;

// Adds an offset to an address. It uses integer arithmetic, because an origin may be null (MPI_BOTTOM) or
// outside any object.
inline std::byte* displace(const void* address, Bytes offset)
{
    return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) + offset);
}

// Memory from `offset` to `offset + size`, relative to an origin.
struct Span {
    Bytes offset = 0;
    Bytes size = 0;

    // The origin's address if the span starts at `memory`.
    std::byte* origin_in(void* memory) const { return displace(memory, -offset); }
};

// A layout is immutable, and is shared through Ref<const Layout>. construct.hpp makes derived layouts.
class Layout {
public:
    struct Description {
        Bytes size = 0;
        Bytes lower_bound = 0;
        Bytes upper_bound = 0;
        Bytes true_lower_bound = 0;
        Bytes true_upper_bound = 0;
        Bytes alignment = 1;

        // An explicit bound is inherited by derived types, even if they have data beyond it.
        bool explicit_lower_bound = false;
        bool explicit_upper_bound = false;

        Bytes first_byte = 0;         // the offset of the first byte in packing order
        const Shape* shape = nullptr; // null if the bytes are one run

        Element element = Element::mixed;
        const Signature* signature = nullptr; // null unless there are several kinds of element
    };

    static Ref<const Layout> create(const Description& description);

    // Makes a permanent layout, which is not reference-counted.
    constexpr explicit Layout(const Description& description) : description_(description)
    {
        const Bytes stride = extent() < 0 ? -extent() : extent();
        const Bytes step = stride > size() ? stride : size();
        const Count further =
            step == 0 ? INT64_MAX : (INT64_MAX - (true_extent() > size() ? true_extent() : size())) / step;
        max_count_ = further == INT64_MAX ? further : further + 1;

        if (size() == 0 || (description.shape == nullptr && extent() == size())) {
            contiguous_up_to_ = INT64_MAX;
        } else if (description.shape == nullptr) {
            contiguous_up_to_ = 1;
        }
    }

    constexpr Bytes size() const { return description_.size; }
    constexpr Bytes lower_bound() const { return description_.lower_bound; }
    constexpr Bytes upper_bound() const { return description_.upper_bound; }
    constexpr Bytes extent() const { return upper_bound() - lower_bound(); }
    constexpr Bytes true_lower_bound() const { return description_.true_lower_bound; }
    constexpr Bytes true_upper_bound() const { return description_.true_upper_bound; }
    constexpr Bytes true_extent() const { return true_upper_bound() - true_lower_bound(); }
    constexpr Element element() const { return description_.element; }
    constexpr const Description& description() const { return description_; }

    // Whether this is a predefined layout from layout_of.
    bool is_element() const { return references_ == permanent && size() != 0; }

    // Whether any number of items form one contiguous run, which starts at the true lower bound.
    bool is_contiguous() const { return contiguous_up_to_ == INT64_MAX; }

    // False if `count` is negative, or if so many items would overflow a 64-bit size.
    bool allows(Count count) const
    {
        return static_cast<std::uint64_t>(count) <= static_cast<std::uint64_t>(max_count_);
    }

    // The buffer of `count` items, the first of which has its origin at `origin`.
    Buffer buffer(const void* origin, Count count) const { return located(unlocated_buffer(origin, count)); }

    // The same, as if all memory were the host's. It must be `located` unless the process has no GPU driver.
    Buffer unlocated_buffer(const void* origin, Count count) const
    {
        if (count <= contiguous_up_to_) [[likely]] {
            return {displace(origin, true_lower_bound()), count * size(), nullptr};
        }
        return {displace(origin, 0), count * size(), this};
    }

    // The origin of item `index`.
    std::byte* item(const void* origin, Count index) const { return displace(origin, index * extent()); }

    // The memory that a scratch copy of `count` items needs. Its offset is a multiple of 16, so items in
    // memory from `new` have the same alignment as in the user's buffer.
    Span span(Count count) const;

    void retain() const
    {
        if (references_ != permanent) {
            references_++;
        }
    }

    void release() const
    {
        if (references_ != permanent && --references_ == 0) [[unlikely]] {
            destroy();
        }
    }

private:
    static constexpr long permanent = -1;

    void destroy() const;

    Count contiguous_up_to_ = 0;
    Count max_count_ = 0;
    mutable long references_ = permanent;
    Description description_;
};

// Initialized at compile time.
extern const std::array<Layout, element_kinds> element_layouts;

constexpr const Layout& layout_of(Element element)
{
    return element_layouts[static_cast<std::size_t>(element)];
}

// Contiguous bytes in any kind of memory.
inline Buffer bytes_at(const void* address, Bytes size)
{
    return layout_of(Element::byte).buffer(address, size);
}

} // namespace moor::datatype

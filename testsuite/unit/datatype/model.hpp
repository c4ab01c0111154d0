// A reference model for the tests: a datatype's flat type map, as the standard defines it, together with the
// layout that must behave like it.
#pragma once

#include "datatype/construct.hpp"

#include <random>
#include <vector>

namespace moor::unit {

using Random = std::mt19937_64;

// From `low` to `high`, both included.
inline std::int64_t between(Random& random, std::int64_t low, std::int64_t high)
{
    return low + static_cast<std::int64_t>(random() % (high - low + 1));
}

std::vector<std::byte> random_bytes(Random& random, Bytes size);

struct Model {
    struct Entry {
        Bytes displacement;
        Bytes size;
    };

    std::vector<Entry> entries;
    std::vector<Bytes> lower_markers;
    std::vector<Bytes> upper_markers;
    Ref<const datatype::Layout> layout;

    // The displacement of each byte of the packed stream of `count` items.
    std::vector<Bytes> positions(Count count) const;
};

// A random datatype, built by nested constructors from `element`, or from any elements if that is `mixed`.
Model random_model(Random& random, datatype::Element element, int depth);

} // namespace moor::unit

// The datatype constructors, which make layouts from other layouts. Counts must not be negative. Strides and
// displacements are in bytes.
#pragma once

#include "datatype/layout.hpp"
#include "datatype/shape.hpp"
#include "datatype/signature.hpp"
#include "util/error.hpp"

#include <map>
#include <span>
#include <vector>

namespace moor::datatype {

// Every function here throws this if a size, bound or extent does not fit in 64 bits.
class Overflow : public Error {
public:
    Overflow() : Error("the datatype's size, bounds or extent would not fit in 64 bits") {}
};

Bytes checked_sum(Bytes left, Bytes right);
Bytes checked_product(Bytes left, Bytes right);

Ref<const Layout> contiguous(const Layout& old, Count count);
Ref<const Layout> strided(const Layout& old, Count count, Count block_length, Bytes stride);
Ref<const Layout> resized(const Layout& old, Bytes lower_bound, Bytes extent);

// Builds an indexed or struct layout, one block at a time. The blocks' layouts must outlive the builder.
class LayoutBuilder {
public:
    void add(const Layout& layout, Count block_length, Bytes displacement);

    Ref<const Layout> finish();

    // Like `finish`, but pads the extent to the strictest alignment as C does, unless the upper bound is
    // explicit.
    Ref<const Layout> finish_struct();

private:
    std::optional<Layout::Description> whole_; // empty until a block has data or an explicit bound
    std::vector<Piece> pieces_;
    std::vector<SignatureRun> signature_runs_;
    std::map<std::pair<const Layout*, Count>, Piece> blocks_; // so that equal blocks share a shape
};

// The selected indices in one dimension of an array: `block` consecutive indices from `start`. If `period` is
// not 0, the block repeats with that period up to the dimension's `size`.
struct DimensionSlice {
    Count size = 0;
    Count start = 0;
    Count block = 0;
    Count period = 0;
};

// A subarray or a distributed array, with the bounds of the whole array. The first dimension varies fastest.
Ref<const Layout> array_section(const Layout& old, std::span<const DimensionSlice> dimensions);

} // namespace moor::datatype

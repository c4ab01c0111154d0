#include "io/view.hpp"

#include "datatype/walk.hpp"
#include "io/fault.hpp"

namespace moor::io {
namespace {

// Analyses one tile, in a time that does not depend on the length of its vectors.
struct TileAnalysis : datatype::Walker<TileAnalysis> {
    void run(Bytes position, Bytes size)
    {
        descends |= position < last_start;
        overlaps |= position < last_end;
        runs += position != last_end ? 1 : 0;
        last_start = position;
        last_end = position + size;
    }

    // The blocks are evenly spaced, so the first two represent all of them.
    void strided_blocks(const datatype::Shape& shape, Bytes position, Count count)
    {
        Walker::strided_blocks(shape, position, 1);
        if (count > 1) {
            const Count before = runs;
            Walker::strided_blocks(shape, position + shape.stride, 1);
            runs += (runs - before) * (count - 2);
            last_start += shape.stride * (count - 2);
            last_end += shape.stride * (count - 2);
        }
    }

    Bytes last_start = INT64_MIN;
    Bytes last_end = INT64_MIN;
    Count runs = 0;
    bool descends = false;
    bool overlaps = false;
};

// If the extent is not positive, only one tile is usable.
Bytes capacity_of(const datatype::Layout& layout, Bytes displacement)
{
    const Bytes room = INT64_MAX - displacement - layout.true_upper_bound();
    if (room < 0 || layout.extent() <= 0) {
        return room < 0 ? 0 : layout.size();
    }
    const Count further_tiles = std::min(room / layout.extent(), INT64_MAX / layout.size() - 1);
    return (further_tiles + 1) * layout.size();
}

} // namespace

View::View(Bytes displacement, Bytes etype_size, const datatype::Layout& layout, bool is_written)
    : displacement_(displacement), etype_size_(etype_size), layout_(&layout), capacity_(0)
{
    if (layout.size() == 0) {
        return;
    }
    if (layout.size() % etype_size != 0) {
        throw_fault(Fault::Kind::general,
                    "filetype has {} bytes, which is not a whole number of etypes of {}", layout.size(),
                    etype_size);
    }
    if (layout.true_lower_bound() < 0) {
        throw_fault(Fault::Kind::general, "filetype has data at {}, which is negative",
                    layout.true_lower_bound());
    }

    TileAnalysis tile;
    tile.walk(layout, 0, 0, layout.size());
    if (tile.descends || (tile.overlaps && is_written)) {
        throw_fault(
            Fault::Kind::general,
            "the blocks of filetype {}\n  try: sort them, and put the same order into the datatype in memory",
            tile.descends ? "do not ascend" : "overlap, and the file is open for writing");
    }
    overlaps_within_tile_ = tile.overlaps;
    tiles_overlap_ = layout.extent() < layout.true_extent();
    capacity_ = capacity_of(layout, displacement);
    if (!layout.is_contiguous()) {
        run_length_ = layout.size() / tile.runs;
        run_period_ = std::max(layout.extent(), layout.true_extent()) / tile.runs;
    }
}

Bytes View::position_of(Bytes offset) const
{
    Bytes position = displacement_;
    datatype::for_each_run(*layout_, offset, 1, [&](const datatype::Span& run) { position += run.offset; });
    return position;
}

bool View::ascends(Bytes first, Bytes size) const
{
    return !overlaps_within_tile_ &&
           (!tiles_overlap_ || first / layout_->size() == (first + size - 1) / layout_->size());
}

Bytes View::offset_at(Bytes position, Bytes low, Bytes high) const
{
    while (low < high) {
        const Bytes middle = low + (high - low) / 2;
        if (position_of(middle) < position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

} // namespace moor::io

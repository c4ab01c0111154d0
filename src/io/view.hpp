// The bytes of a file that one rank sees: copies of a layout, its tiles, laid end to end from a
// displacement. Positions are in the file, and offsets in the stream of those bytes.
#pragma once

#include "datatype/layout.hpp"

namespace moor::io {

class View {
public:
    // The whole file.
    View() = default;

    // In a file that is written, it throws a Fault unless the bytes of a tile ascend.
    View(Bytes displacement, Bytes unit, const datatype::Layout& layout, bool is_written);

    Bytes displacement() const { return displacement_; }
    Bytes etype_size() const { return unit_; } // the program counts its offsets in these
    const datatype::Layout& layout() const { return *layout_; }

    // How many bytes it has before positions would overflow.
    Bytes capacity() const { return capacity_; }

    // On average, of the runs of bytes, and of the distances from one to the next.
    Bytes run_length() const { return run_length_; }
    Bytes run_period() const { return run_period_; }

    Bytes position_of(Bytes offset) const;

    // Whether each of these bytes lies after the one before.
    bool ascends(Bytes first, Bytes size) const;

    // The first offset from `low` to `high` whose byte lies at `position` or later, or else `high`. The bytes
    // between them ascend.
    Bytes offset_at(Bytes position, Bytes low, Bytes high) const;

private:
    Bytes displacement_ = 0;
    Bytes unit_ = 1;
    Ref<const datatype::Layout> layout_ = &datatype::layout_of(datatype::Element::byte);
    Bytes capacity_ = INT64_MAX;
    Bytes run_length_ = INT64_MAX;
    Bytes run_period_ = INT64_MAX;
    bool overlaps_within_tile_ = false;
    bool tiles_overlap_ = false;
};

} // namespace moor::io

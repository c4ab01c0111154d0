// A file view: the filetype is tiled over the file, starting at a displacement. A position counts bytes of
// the file, and an offset counts only the bytes that the view selects.
#pragma once

#include "datatype/layout.hpp"

namespace moor::io {

class View {
public:
    // The default view, of the whole file as bytes.
    View() = default;

    // Throws a Fault if the filetype's blocks do not ascend, or if they overlap and the file is writable.
    View(Bytes displacement, Bytes etype_size, const datatype::Layout& layout, bool is_written);

    Bytes displacement() const { return displacement_; }
    Bytes etype_size() const { return etype_size_; } // the unit of the program's offsets
    const datatype::Layout& layout() const { return *layout_; }

    // The number of bytes that the view has before positions would overflow.
    Bytes capacity() const { return capacity_; }

    // The average length of a contiguous run, and the average distance between the starts of two runs.
    Bytes run_length() const { return run_length_; }
    Bytes run_period() const { return run_period_; }

    Bytes position_of(Bytes offset) const;

    // Whether the positions of these bytes strictly ascend.
    bool ascends(Bytes first, Bytes size) const;

    // The first offset from `low` to `high` whose byte is at `position` or later, or `high` if there is none.
    // The positions in that range must ascend.
    Bytes offset_at(Bytes position, Bytes low, Bytes high) const;

private:
    Bytes displacement_ = 0;
    Bytes etype_size_ = 1;
    Ref<const datatype::Layout> layout_ = &datatype::layout_of(datatype::Element::byte);
    Bytes capacity_ = INT64_MAX;
    Bytes run_length_ = INT64_MAX;
    Bytes run_period_ = INT64_MAX;
    bool overlaps_within_tile_ = false;
    bool tiles_overlap_ = false;
};

} // namespace moor::io

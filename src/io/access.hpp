// One read or write of the program's, as batches of the bytes that are in the file.
#pragma once

#include "io/storage.hpp"
#include "io/view.hpp"

#include <memory>

namespace moor::io {

// Between the program's data and another representation, in which each unit has a fixed size.
class Conversion {
public:
    Conversion(Bytes native, Bytes stored) : native_unit(native), stored_unit(stored) {}
    virtual ~Conversion() = default;

    virtual void convert(Count first_unit, Count units, std::byte* stored) = 0;

    const Bytes native_unit;
    const Bytes stored_unit;
};

struct Batch {
    Bytes first = 0; // in the view
    datatype::Buffer data;
};

// Data that needs no conversion is one batch, and is never copied for that.
class Access {
public:
    // One of nothing.
    explicit Access(Direction direction) : direction_(direction) {}

    // Throws a Fault unless the data is a whole number of the view's units. `conversion` may be null.
    Access(Direction direction, View view, const datatype::Buffer& memory,
           std::unique_ptr<Conversion> conversion);

    Direction direction() const { return direction_; }
    const View& view() const { return view_; }

    // Both in the view's units. Throws a Fault if the access would not fit there.
    Count length() const { return stored_size_ / view_.etype_size(); }
    void set_offset(Count offset);

    // A batch has at most `limit` bytes, or else one unit of the conversion. After the last they are empty.
    Batch begin_batch(Bytes limit);
    void end_batch(Bytes moved);
    bool has_more() const { return begun_ < stored_size_; }

    // Of the program's data.
    Bytes moved() const;

private:
    Direction direction_;
    View view_;
    datatype::Buffer memory_;
    Ref<const datatype::Layout> memory_layout_;
    std::unique_ptr<Conversion> conversion_;
    std::unique_ptr<std::byte[]> converted_;

    // In the file's representation.
    Bytes first_ = 0;
    Bytes stored_size_ = 0;
    Bytes begun_ = 0;
    Bytes ended_ = 0;
};

} // namespace moor::io

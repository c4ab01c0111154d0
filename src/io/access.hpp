// One read or write call. Its data moves in batches, in the file's data representation.
#pragma once

#include "io/storage.hpp"
#include "io/view.hpp"

#include <memory>

namespace moor::io {

// Converts between the program's data and the file's representation, in units that have a fixed size in each.
class Conversion {
public:
    Conversion(Bytes native, Bytes stored) : native_unit(native), stored_unit(stored) {}
    virtual ~Conversion() = default;

    virtual void convert(Count first_unit, Count units, std::byte* stored) = 0;

    const Bytes native_unit;
    const Bytes stored_unit;
};

struct Batch {
    Bytes first = 0; // offset in the view, in bytes
    datatype::Buffer data;
};

// Data that needs no conversion forms a single batch, which refers directly to the program's buffer.
class Access {
public:
    // An empty access.
    explicit Access(Direction direction) : direction_(direction) {}

    // Throws a Fault unless the data is a whole number of etypes. `conversion` may be null.
    Access(Direction direction, View view, const datatype::Buffer& memory,
           std::unique_ptr<Conversion> conversion);

    Direction direction() const { return direction_; }
    const View& view() const { return view_; }

    // The length and the offset are in etypes. `set_offset` throws a Fault if a write would not fit in the
    // view.
    Count length() const { return stored_size_ / view_.etype_size(); }
    void set_offset(Count offset);

    // A converted batch has at most `limit` bytes, but at least one unit. Batches after the last are empty.
    Batch begin_batch(Bytes limit);
    void end_batch(Bytes moved);
    bool has_more() const { return begun_ < stored_size_; }

    // The number of bytes of the program's data that have been transferred.
    Bytes moved() const;

private:
    Direction direction_;
    View view_;
    datatype::Buffer memory_;
    Ref<const datatype::Layout> memory_layout_;
    std::unique_ptr<Conversion> conversion_;
    std::unique_ptr<std::byte[]> converted_;

    // These count bytes in the file's representation.
    Bytes first_ = 0;
    Bytes stored_size_ = 0;
    Bytes begun_ = 0;
    Bytes ended_ = 0;
};

} // namespace moor::io

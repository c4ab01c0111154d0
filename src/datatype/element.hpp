// The basic elements that datatypes are made of.
#pragma once

#include <cstddef>
#include <cstdint>

namespace moor::datatype {

// Predefined datatypes share an element kind if they have the same memory format, arithmetic and external32
// format.
enum class Element : std::uint8_t {
    byte,
    character,
    wide_character,

    int8,
    int16,
    int32,
    int64,
    int128,
    uint8,
    uint16,
    uint32,
    uint64,
    c_long,
    c_unsigned_long,

    logical8,
    logical16,
    logical32,
    logical64,
    logical128,

    float16,
    bfloat16,
    float32,
    float64,
    long_double,
    float128,

    complex_float16,
    complex_float32,
    complex_float64,
    complex_long_double,
    complex_float128,

    // A value and an index, laid out as a Pair.
    short_int,
    int_int,
    long_int,
    float_int,
    double_int,
    long_double_int,
    float_float,
    double_double,

    // Not a kind. It marks a layout that has several kinds of element, or none.
    mixed,
};

constexpr std::size_t element_kinds = static_cast<std::size_t>(Element::mixed);

template <class Value, class Index>
struct Pair {
    Value value;
    Index index;
};

} // namespace moor::datatype

// What a device's kernels are asked to do, in terms that need no datatypes.
#pragma once

#include "util/ids.hpp"

#include <cstddef>
#include <cstdint>

namespace moor::memory {

// One side of a copy whose bytes are not one run: items of `item_size` packed bytes, `item_extent` apart.
//
// Within an item, a tree of nodes says where each byte is. The tree is a table of 64-bit words in the
// device's memory. A node is named by the index of its first word, and 0 stands for one run of bytes.
//
//   strided   0, block size, stride, child
//   indexed   1, block size, 0,      child, and each block's offset
//   sequence  2, blocks,     0,      0,     and for each block its start in the stream, offset and child
struct Scattered {
    enum Node : std::int64_t { strided, indexed, sequence };

    const std::byte* first_byte = nullptr;
    const std::byte* table = nullptr;
    std::int64_t root = 0;
    Bytes item_size = 0; // 0 if all the bytes are one run
    Bytes item_extent = 0;
    Bytes offset = 0; // in the stream, of the first byte to copy
};

struct ScatteredCopy {
    static constexpr Bytes max_word = 16;

    Scattered to;
    Scattered from;
    Bytes size = 0;
    Bytes word = 1; // a power of two that divides every address, size and offset
};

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

enum class Scalar : std::uint8_t {
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
    float16,
    bfloat16,
    float32,
    float64,
};

// The type of an array's elements. A complex number and a pair are laid out as structs.
struct Number {
    enum class Form : std::uint8_t { scalar, complex, pair };

    Scalar value;
    Form form = Form::scalar;
    Scalar index = Scalar::int32; // of a pair
};

// out[i] = left[i] op right[i], in aligned arrays, with the same bits as on the CPU unless it is a NaN.
struct ArrayReduction {
    Operation operation;
    Number number;
    const std::byte* left;
    const std::byte* right;
    std::byte* out;
    Count count;
};

} // namespace moor::memory

#include "datatype/buffer.hpp"

#include "datatype/device_copy.hpp"
#include "datatype/walk.hpp"

namespace moor::datatype {
namespace {

// Functors that copy one block. The compiler turns a memcpy of constant size into plain loads and stores.
template <std::size_t Size>
struct MoveExactly {
    void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, Size); }
};

template <std::size_t Half>
struct MoveInTwo {
    Bytes size; // from Half to twice that; the two moves may overlap

    void operator()(std::byte* to, const std::byte* from) const
    {
        std::memcpy(to, from, Half);
        std::memcpy(to + size - Half, from + size - Half, Half);
    }
};

struct MoveAny {
    Bytes size;

    void operator()(std::byte* to, const std::byte* from) const { std::memcpy(to, from, size); }
};

template <class Action>
[[gnu::always_inline]] inline void with_move_for(Bytes size, Action action)
{
    if (size == 8) {
        action(MoveExactly<8>{});
    } else if (size == 4) {
        action(MoveExactly<4>{});
    } else if (size == 16) {
        action(MoveExactly<16>{});
    } else if (size > 64) {
        action(MoveAny{size});
    } else if (size > 32) {
        action(MoveInTwo<32>{size});
    } else if (size > 16) {
        action(MoveInTwo<16>{size});
    } else if (size > 8) {
        action(MoveInTwo<8>{size});
    } else if (size > 4) {
        action(MoveInTwo<4>{size});
    } else if (size > 1) {
        action(MoveInTwo<2>{size});
    } else {
        action(MoveExactly<1>{});
    }
}

// Equally spaced blocks, such as one field of an array of structs.
struct Column {
    std::byte* first;
    Bytes stride;
};

void move_column(Column to, Column from, Count count, Bytes size)
{
    with_move_for(size, [=](auto move) {
#pragma GCC unroll 4
        for (Count i = 0; i < count; i++) {
            move(to.first + i * to.stride, from.first + i * from.stride);
        }
    });
}

enum class Direction { pack, unpack };

template <Direction Dir>
class Packer : public Walker<Packer<Dir>> {
public:
    Packer(const Buffer& buffer, const std::byte* stream)
        : buffer_(buffer), stream_(const_cast<std::byte*>(stream))
    {
    }

    void move(Bytes offset, Bytes size)
    {
        this->walk(*buffer_.layout, reinterpret_cast<std::intptr_t>(buffer_.address), offset, size);
    }

    void run(Bytes position, Bytes size)
    {
        with_move_for(size, [&](auto move) { transfer(move, position, stream_); });
        stream_ += size;
    }

    void strided_blocks(const Shape& shape, Bytes position, Count count)
    {
        if (shape.child == nullptr) {
            column({memory_at(position), shape.stride}, {stream_, shape.block_size}, count, shape.block_size);
            stream_ += count * shape.block_size;
        } else if (count > 2 && is_record(*shape.child)) {
            records(shape, position, count);
        } else {
            Walker<Packer>::strided_blocks(shape, position, count);
        }
    }

    void indexed_blocks(const Shape& shape, Bytes origin, const Bytes* offsets, Count count)
    {
        if (shape.child != nullptr) {
            Walker<Packer>::indexed_blocks(shape, origin, offsets, count);
            return;
        }
        with_move_for(shape.block_size, [=, stream = stream_, size = shape.block_size](auto move) {
            for (Count i = 0; i < count; i++) {
                transfer(move, origin + offsets[i], stream + i * size);
            }
        });
        stream_ += count * shape.block_size;
    }

private:
    static std::byte* memory_at(Bytes position) { return reinterpret_cast<std::byte*>(position); }

    template <class Move>
    static void transfer(Move move, Bytes position, std::byte* stream)
    {
        if constexpr (Dir == Direction::pack) {
            move(stream, memory_at(position));
        } else {
            move(memory_at(position), stream);
        }
    }

    static void column(Column memory, Column stream, Count count, Bytes size)
    {
        if constexpr (Dir == Direction::pack) {
            move_column(stream, memory, count, size);
        } else {
            move_column(memory, stream, count, size);
        }
    }

    // Whether the shape is a few short runs, like a C struct with padding.
    static bool is_record(const Shape& shape)
    {
        return shape.child == nullptr && shape.children == nullptr && shape.count <= 16 &&
               shape.size() <= 256;
    }

    // Copies an array of records field by field, in cache-sized batches. The copy functor is then chosen once
    // per column, not once per field of every record.
    void records(const Shape& array, Bytes position, Count count)
    {
        constexpr Count batch = 64;
        const Shape& record = *array.child;

        for (Count done = 0; done < count; done += batch) {
            const Count rows = std::min(batch, count - done);
            std::byte* stream = stream_ + done * array.block_size;
            for (Count field = 0; field < record.count; field++) {
                const Bytes offset =
                    record.offsets != nullptr ? record.offsets[field] : field * record.stride;
                const Bytes size = record.starts != nullptr ? record.starts[field + 1] - record.starts[field]
                                                            : record.block_size;
                column({memory_at(position + done * array.stride + offset), array.stride},
                       {stream, array.block_size}, rows, size);
                stream += size;
            }
        }
        stream_ += count * array.block_size;
    }

    const Buffer& buffer_;
    std::byte* stream_;
};

} // namespace

// Scattered data is looked up when it is packed, which goes by the driver that this call has seen.
[[gnu::noinline]] const Layout* locate_layout(const void* address, Bytes size, const Layout* layout)
{
    const bool is_device_run =
        memory::has_driver() && layout == nullptr && size != 0 && memory::is_in_device_memory(address);
    return is_device_run ? &device_run : layout;
}

void pack_scattered(const Buffer& from, Bytes offset, std::byte* to, Bytes size)
{
    if (has_device_memory(from, offset, size)) [[unlikely]] {
        copy(place_bytes(to, size, memory::Kind::host), place(from, offset, size), size);
    } else {
        Packer<Direction::pack>(from, to).move(offset, size);
    }
}

void unpack_scattered(const Buffer& to, Bytes offset, const std::byte* from, Bytes size)
{
    if (has_device_memory(to, offset, size)) [[unlikely]] {
        copy(place(to, offset, size), place_bytes(from, size, memory::Kind::host), size);
    } else {
        Packer<Direction::unpack>(to, from).move(offset, size);
    }
}

void copy(const Buffer& to, const Buffer& from, Bytes size)
{
    if (size == 0 || (to.address == from.address && to.layout == from.layout)) {
        return;
    }
    if (has_device_memory(to, 0, size) || has_device_memory(from, 0, size)) [[unlikely]] {
        copy(place(to, 0, size), place(from, 0, size), size);
    } else {
        copy_on_cpu(to, 0, from, 0, size);
    }
}

void copy_on_cpu(const Buffer& to, Bytes to_offset, const Buffer& from, Bytes from_offset, Bytes size)
{
    if (to.is_plain() && from.is_plain()) {
        copy_bytes(to.address + to_offset, from.address + from_offset, size);
    } else if (to.is_plain()) {
        Packer<Direction::pack>(from, to.address + to_offset).move(from_offset, size);
    } else if (from.is_plain()) {
        Packer<Direction::unpack>(to, from.address + from_offset).move(to_offset, size);
    } else {
        alignas(64) std::byte staging[8 * KiB];
        for (Bytes done = 0; done < size; done += sizeof staging) {
            const Bytes part = std::min<Bytes>(sizeof staging, size - done);
            Packer<Direction::pack>(from, staging).move(from_offset + done, part);
            Packer<Direction::unpack>(to, staging).move(to_offset + done, part);
        }
    }
}

} // namespace moor::datatype

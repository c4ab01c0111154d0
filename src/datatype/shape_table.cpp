#include "datatype/shape_table.hpp"

#include <map>

namespace moor::datatype {
namespace {

struct TableWriter {
    // Children come before their parents, and a child that occurs several times is written once.
    std::int64_t add(const Shape* shape)
    {
        if (const auto found = nodes.find(shape); found != nodes.end()) {
            return found->second;
        }
        using Node = memory::Scattered::Node;
        std::vector<std::int64_t> node;
        if (shape->kind == Shape::Kind::sequence) {
            node = {Node::sequence, shape->count, 0, 0};
            for (Count index = 0; index < shape->count; index++) {
                const Shape* child = shape->children != nullptr ? shape->children[index] : nullptr;
                node.insert(node.end(),
                            {note(shape->starts[index]), note(shape->offsets[index]), add(child)});
            }
            note(shape->size());
        } else if (shape->kind == Shape::Kind::indexed) {
            node = {Node::indexed, note(shape->block_size), 0, add(shape->child)};
            for (const Bytes offset : std::span(shape->offsets, shape->count)) {
                node.push_back(note(offset));
            }
        } else {
            node = {Node::strided, note(shape->block_size), note(shape->stride), add(shape->child)};
        }
        nodes[shape] = std::ssize(words);
        words.insert(words.end(), node.begin(), node.end());
        return nodes[shape];
    }

    Bytes note(Bytes value)
    {
        low_bits |= value;
        return value;
    }

    std::vector<std::int64_t> words = {0};
    std::map<const Shape*, std::int64_t> nodes = {{nullptr, 0}};
    Bytes low_bits = 0;
};

} // namespace

// The cache starts afresh when it is full. It cannot tell which datatypes the program has freed.
Ref<const ShapeTable> ShapeTable::of(const Shape& shape, memory::Device& device)
{
    constexpr std::size_t max_tables = 1024;
    constexpr Bytes max_total = 64 * MiB;
    static auto* const cache = new std::map<std::pair<const Shape*, memory::Device*>, Ref<const ShapeTable>>;
    static Bytes total = 0;

    if (const auto found = cache->find({&shape, &device}); found != cache->end()) {
        return found->second;
    }
    if (cache->size() >= max_tables || total > max_total) {
        cache->clear();
        total = 0;
    }
    Ref<const ShapeTable> table = make_ref<ShapeTable>(shape, device);
    if (!table->block_) {
        return nullptr;
    }
    total += table->block_.get_deleter().size;
    return (*cache)[{&shape, &device}] = std::move(table);
}

ShapeTable::ShapeTable(const Shape& shape, memory::Device& device) : shape_(&shape)
{
    TableWriter writer;
    root_ = writer.add(&shape);
    low_bits_ = writer.low_bits;

    const auto bytes = std::as_bytes(std::span(writer.words));
    if ((block_ = device.device_pool().try_take(std::ssize(bytes)))) {
        device.enqueue(memory::Queue::blocking, block_.get(), bytes.data(), std::ssize(bytes));
        device.wait(memory::Queue::blocking);
    } else if ((block_ = device.pinned_pool().try_take(std::ssize(bytes)))) {
        copy_bytes(block_.get(), bytes.data(), std::ssize(bytes));
    }
}

} // namespace moor::datatype

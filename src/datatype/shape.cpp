#include "datatype/shape.hpp"

#include <algorithm>

namespace moor::datatype {
namespace {

struct OwnedShape final : RefCounted {
    OwnedShape(Shape::Kind kind, Count count)
    {
        shape.kind = kind;
        shape.count = count;
        shape.owner = this;
    }

    void set_equal_blocks(const Piece& block)
    {
        shape.block_size = block.size;
        shape.child = block.shape.get();
        retained.push_back(block.shape);
    }

    void set_offsets(const std::vector<Piece>& pieces)
    {
        offsets.reserve(pieces.size());
        for (const Piece& piece : pieces) {
            offsets.push_back(piece.offset - pieces.front().offset);
        }
        shape.offsets = offsets.data();
    }

    Shape shape;
    std::vector<Bytes> offsets;
    std::vector<Bytes> starts;
    std::vector<const Shape*> children;
    std::vector<Ref<const Shape>> retained;
};

bool continues(const Piece& first, const Piece& second)
{
    return !first.shape && !second.shape && first.offset + first.size == second.offset;
}

std::size_t count_adjacent(const std::vector<Piece>& pieces)
{
    std::size_t adjacent = 0;
    for (std::size_t i = 1; i < pieces.size(); i++) {
        adjacent += continues(pieces[i - 1], pieces[i]) ? 1 : 0;
    }
    return adjacent;
}

void join_runs(std::vector<Piece>& pieces)
{
    std::size_t last = 0;
    for (std::size_t i = 1; i < pieces.size(); i++) {
        if (continues(pieces[last], pieces[i])) {
            pieces[last].size += pieces[i].size;
        } else {
            pieces[++last] = pieces[i];
        }
    }
    pieces.resize(last + 1);
}

bool are_equal(const std::vector<Piece>& pieces)
{
    return std::all_of(pieces.begin(), pieces.end(), [&](const Piece& piece) {
        return piece.size == pieces.front().size && piece.shape.get() == pieces.front().shape.get();
    });
}

bool are_evenly_spaced(const std::vector<Piece>& pieces)
{
    for (std::size_t i = 2; i < pieces.size(); i++) {
        if (pieces[i].offset - pieces[i - 1].offset != pieces[1].offset - pieces[0].offset) {
            return false;
        }
    }
    return true;
}

Piece make_indexed(const std::vector<Piece>& pieces)
{
    const auto node = make_ref<OwnedShape>(Shape::Kind::indexed, pieces.size());
    node->set_equal_blocks(pieces.front());
    node->set_offsets(pieces);
    return {pieces.front().offset, node->shape.size(), &node->shape};
}

Piece make_sequence(const std::vector<Piece>& pieces)
{
    const auto node = make_ref<OwnedShape>(Shape::Kind::sequence, pieces.size());
    node->set_offsets(pieces);

    node->starts.reserve(pieces.size() + 1);
    node->starts.push_back(0);
    for (const Piece& piece : pieces) {
        node->starts.push_back(node->starts.back() + piece.size);
        if (piece.shape) {
            node->retained.push_back(piece.shape);
        }
    }
    node->shape.starts = node->starts.data();

    if (!node->retained.empty()) {
        node->children.reserve(pieces.size());
        for (const Piece& piece : pieces) {
            node->children.push_back(piece.shape.get());
        }
        node->shape.children = node->children.data();
    }
    return {pieces.front().offset, node->shape.size(), &node->shape};
}

} // namespace

Piece repeat(const Piece& piece, Count count, Bytes stride)
{
    if (count == 0 || piece.size == 0) {
        return {};
    }
    if (count == 1 || (!piece.shape && stride == piece.size)) {
        return {piece.offset, count * piece.size, piece.shape};
    }

    const Shape* inner = piece.shape.get();
    Bytes period = 0;
    if (inner != nullptr && inner->kind == Shape::Kind::strided &&
        !__builtin_mul_overflow(inner->count, inner->stride, &period) && period == stride) {
        return repeat({piece.offset, inner->block_size, inner->child}, count * inner->count, inner->stride);
    }

    const auto node = make_ref<OwnedShape>(Shape::Kind::strided, count);
    node->set_equal_blocks(piece);
    node->shape.stride = stride;
    return {piece.offset, count * piece.size, &node->shape};
}

Piece concatenate(std::vector<Piece> pieces)
{
    std::erase_if(pieces, [](const Piece& piece) { return piece.size == 0; });
    if (pieces.empty()) {
        return {};
    }

    // Equal blocks are copied by a fixed-size kernel, which gains more than merging a few adjacent ones.
    if (!are_equal(pieces) || 2 * count_adjacent(pieces) >= pieces.size()) {
        join_runs(pieces);
    }

    if (pieces.size() == 1) {
        return pieces.front();
    }
    if (!are_equal(pieces)) {
        return make_sequence(pieces);
    }
    if (are_evenly_spaced(pieces)) {
        return repeat(pieces[0], static_cast<Count>(pieces.size()), pieces[1].offset - pieces[0].offset);
    }
    return make_indexed(pieces);
}

} // namespace moor::datatype

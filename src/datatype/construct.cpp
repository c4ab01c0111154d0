#include "datatype/construct.hpp"

#include <algorithm>

namespace moor::datatype {
namespace {

using Description = Layout::Description;

Bytes checked_difference(Bytes left, Bytes right)
{
    Bytes difference = 0;
    if (__builtin_sub_overflow(left, right, &difference) || difference == INT64_MIN) {
        throw Overflow();
    }
    return difference;
}

// False for an empty type map, which has no effect on a type that includes it.
bool has_entries(const Description& description)
{
    return description.size != 0 || description.explicit_lower_bound || description.explicit_upper_bound;
}

void check_extents(const Description& description)
{
    checked_difference(description.upper_bound, description.lower_bound);
    checked_difference(description.true_upper_bound, description.true_lower_bound);
}

// The size and bounds of `count` copies, `stride` apart, from `displacement` on.
Description measure_copies(Description copies, Count count, Bytes stride, Bytes displacement)
{
    if (count == 0 || !has_entries(copies)) {
        return {};
    }

    const Bytes last = checked_product(count - 1, stride);
    const Bytes lowest = checked_sum(displacement, std::min<Bytes>(last, 0));
    const Bytes highest = checked_sum(displacement, std::max<Bytes>(last, 0));
    copies.size = checked_product(copies.size, count);
    copies.lower_bound = checked_sum(copies.lower_bound, lowest);
    copies.upper_bound = checked_sum(copies.upper_bound, highest);
    if (copies.size != 0) {
        copies.true_lower_bound = checked_sum(copies.true_lower_bound, lowest);
        copies.true_upper_bound = checked_sum(copies.true_upper_bound, highest);
    }
    check_extents(copies);
    return copies;
}

void include(Description& whole, const Description& part)
{
    if (part.explicit_lower_bound == whole.explicit_lower_bound) {
        whole.lower_bound = std::min(whole.lower_bound, part.lower_bound);
    } else if (part.explicit_lower_bound) {
        whole.lower_bound = part.lower_bound;
        whole.explicit_lower_bound = true;
    }

    if (part.explicit_upper_bound == whole.explicit_upper_bound) {
        whole.upper_bound = std::max(whole.upper_bound, part.upper_bound);
    } else if (part.explicit_upper_bound) {
        whole.upper_bound = part.upper_bound;
        whole.explicit_upper_bound = true;
    }

    if (whole.size == 0) {
        whole.true_lower_bound = part.true_lower_bound;
        whole.true_upper_bound = part.true_upper_bound;
    } else if (part.size != 0) {
        whole.true_lower_bound = std::min(whole.true_lower_bound, part.true_lower_bound);
        whole.true_upper_bound = std::max(whole.true_upper_bound, part.true_upper_bound);
    }

    whole.size = checked_sum(whole.size, part.size);
    whole.alignment = std::max(whole.alignment, part.alignment);
}

Piece piece_of(const Layout& layout)
{
    return {layout.description().first_byte, layout.size(), layout.description().shape};
}

Ref<const Layout> make_layout(Description description, const Piece& piece, const SignatureRun& run)
{
    description.first_byte = piece.offset;
    description.shape = piece.shape.get();
    description.element = run.element;
    description.signature = run.signature.get();
    return Layout::create(description);
}

Ref<const Layout> select_rows(const Layout& row, const DimensionSlice& slice)
{
    const Count available = std::max<Count>(slice.size - slice.start, 0);
    const Count period = slice.period != 0 ? slice.period : INT64_MAX;
    const Count cycles = available / period;
    const Count rest = std::min(available % period, slice.block);
    const bool rest_is_whole = rest != 0 && rest == slice.block;
    const Count blocks = cycles + (rest_is_whole ? 1 : 0);

    LayoutBuilder builder;
    const auto whole_blocks =
        strided(row, blocks, slice.block, blocks > 1 ? checked_product(period, row.extent()) : 0);
    if (blocks != 0) {
        builder.add(*whole_blocks, 1, checked_product(slice.start, row.extent()));
    }
    if (rest != 0 && !rest_is_whole) {
        builder.add(row, rest, checked_product(slice.start + cycles * period, row.extent()));
    }
    return resized(*builder.finish(), 0, checked_product(slice.size, row.extent()));
}

} // namespace

Bytes checked_sum(Bytes left, Bytes right)
{
    Bytes sum = 0;
    if (__builtin_add_overflow(left, right, &sum)) {
        throw Overflow();
    }
    return sum;
}

Bytes checked_product(Bytes left, Bytes right)
{
    Bytes product = 0;
    if (__builtin_mul_overflow(left, right, &product)) {
        throw Overflow();
    }
    return product;
}

Ref<const Layout> contiguous(const Layout& old, Count count)
{
    return strided(old, 1, count, 0);
}

Ref<const Layout> strided(const Layout& old, Count count, Count block_length, Bytes stride)
{
    if (count == 0) {
        block_length = 0;
    }
    const Description block = measure_copies(old.description(), block_length, old.extent(), 0);
    const Description whole = measure_copies(block, count, stride, 0);
    const Piece piece = repeat(repeat(piece_of(old), block_length, old.extent()), count, stride);
    return make_layout(whole, piece, signature_run_of(old, whole.size));
}

Ref<const Layout> resized(const Layout& old, Bytes lower_bound, Bytes extent)
{
    Description description = old.description();
    description.lower_bound = lower_bound;
    description.upper_bound = checked_sum(lower_bound, extent);
    description.explicit_lower_bound = true;
    description.explicit_upper_bound = true;
    check_extents(description);
    return Layout::create(description);
}

void LayoutBuilder::add(const Layout& layout, Count block_length, Bytes displacement)
{
    const Description block =
        measure_copies(layout.description(), block_length, layout.extent(), displacement);
    if (!has_entries(block)) {
        return;
    }
    if (whole_) {
        include(*whole_, block);
    } else {
        whole_ = block;
    }
    if (block.size == 0) {
        return;
    }

    if (block_length == 1 || layout.is_contiguous()) {
        pieces_.push_back(repeat(piece_of(layout), block_length, layout.extent()));
    } else {
        Piece& shared = blocks_[{&layout, block_length}];
        if (shared.size == 0) {
            shared = repeat(piece_of(layout), block_length, layout.extent());
        }
        pieces_.push_back(shared);
    }
    pieces_.back().offset += displacement;

    if (!signature_runs_.empty() && signature_runs_.back().element == block.element &&
        signature_runs_.back().signature.get() == block.signature) {
        signature_runs_.back().size += block.size;
    } else {
        signature_runs_.push_back(signature_run_of(layout, block.size));
    }
}

Ref<const Layout> LayoutBuilder::finish()
{
    const Description whole = whole_.value_or(Description{});
    check_extents(whole);

    SignatureRun run;
    if (signature_runs_.size() == 1) {
        run = signature_runs_.front();
    } else if (!signature_runs_.empty()) {
        run.signature = make_ref<Signature>(std::move(signature_runs_));
    }
    return make_layout(whole, concatenate(std::move(pieces_)), run);
}

Ref<const Layout> LayoutBuilder::finish_struct()
{
    if (whole_ && !whole_->explicit_upper_bound) {
        const Bytes extent = checked_difference(whole_->upper_bound, whole_->lower_bound);
        whole_->upper_bound = checked_sum(whole_->upper_bound, -extent & (whole_->alignment - 1));
    }
    return finish();
}

Ref<const Layout> array_section(const Layout& old, std::span<const DimensionSlice> dimensions)
{
    Ref<const Layout> part = &old;
    for (const DimensionSlice& dimension : dimensions) {
        part = select_rows(*part, dimension);
    }
    return part;
}

} // namespace moor::datatype

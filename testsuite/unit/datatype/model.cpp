#include "testsuite/unit/datatype/model.hpp"

#include <algorithm>

namespace moor::unit {
namespace {

using namespace datatype;

Model basic_model(Random& random, Element element)
{
    struct Basic {
        Element element;
        std::vector<Model::Entry> entries;
    };
    const Basic basics[] = {
        {Element::int8, {{0, 1}}},
        {Element::int16, {{0, 2}}},
        {Element::int32, {{0, 4}}},
        {Element::float32, {{0, 4}}},
        {Element::int64, {{0, 8}}},
        {Element::complex_float64, {{0, 16}}},
        {Element::short_int, {{0, 2}, {4, 4}}},
        {Element::long_int, {{0, 8}, {8, 4}}},
    };
    const Basic* basic = std::find_if(std::begin(basics), std::end(basics),
                                      [&](const Basic& candidate) { return candidate.element == element; });
    if (basic == std::end(basics)) {
        basic = &basics[random() % std::size(basics)];
    }
    return {basic->entries, {}, {}, &layout_of(basic->element)};
}

void append_block(Model& whole, const Model& old, Count length, Bytes displacement)
{
    for (Count i = 0; i < length; i++) {
        const Bytes origin = displacement + i * old.layout->extent();
        for (const Model::Entry& entry : old.entries) {
            whole.entries.push_back({origin + entry.displacement, entry.size});
        }
        for (const Bytes marker : old.lower_markers) {
            whole.lower_markers.push_back(origin + marker);
        }
        for (const Bytes marker : old.upper_markers) {
            whole.upper_markers.push_back(origin + marker);
        }
    }
}

Model strided_model(Random& random, const Model& old)
{
    const Count count = between(random, 0, 9) == 0 ? between(random, 0, 80) : between(random, 1, 4);
    const Count length = between(random, 0, 15) == 0 ? between(random, 0, 12) : between(random, 1, 3);
    const Bytes gap = between(random, 0, 1) * between(random, 0, 20);
    const Bytes stride = (length * old.layout->extent() + gap) * (between(random, 0, 5) == 0 ? -1 : 1);

    Model model;
    for (Count i = 0; i < count; i++) {
        append_block(model, old, length, i * stride);
    }
    model.layout = strided(*old.layout, count, length, stride);
    return model;
}

// The blocks are often regular, so that every simplification of shapes is exercised.
Model composed_model(Random& random, const std::vector<Model>& olds)
{
    const bool equal_lengths = between(random, 0, 1) == 0;
    const bool equal_gaps = between(random, 0, 2) == 0;
    Count length = between(random, 1, 3);
    Bytes gap = between(random, 0, 8);
    Bytes displacement = between(random, -30, 30);

    Model model;
    LayoutBuilder builder;
    for (Count blocks = between(random, 0, 7); blocks > 0; blocks--) {
        const Model& old = olds[random() % olds.size()];
        append_block(model, old, length, displacement);
        builder.add(*old.layout, length, displacement);

        displacement += length * old.layout->extent() + gap;
        length = equal_lengths ? length : between(random, 0, 4);
        gap = equal_gaps ? gap : between(random, 0, 1) * between(random, -12, 40);
    }
    model.layout = builder.finish();
    return model;
}

} // namespace

std::vector<std::byte> random_bytes(Random& random, Bytes size)
{
    std::vector<std::byte> bytes(size);
    std::generate(bytes.begin(), bytes.end(), [&] { return static_cast<std::byte>(random()); });
    return bytes;
}

std::vector<Bytes> Model::positions(Count count) const
{
    std::vector<Bytes> all;
    for (Count item = 0; item < count; item++) {
        for (const Entry& entry : entries) {
            for (Bytes i = 0; i < entry.size; i++) {
                all.push_back(item * layout->extent() + entry.displacement + i);
            }
        }
    }
    return all;
}

Model random_model(Random& random, Element element, int depth)
{
    if (depth == 0) {
        return basic_model(random, element);
    }

    Model old = random_model(random, element, depth - 1);
    if (old.entries.size() > 100) {
        return old;
    }
    switch (between(random, 0, 5)) {
    case 0:
    case 1:
        return strided_model(random, old);
    case 2:
        return composed_model(random, {old});
    case 3: {
        const Bytes lower = between(random, -20, 20);
        const Bytes extent =
            (old.layout->true_extent() + between(random, -4, 12)) * (random() % 6 == 0 ? -1 : 1);
        return {old.entries, {lower}, {lower + extent}, resized(*old.layout, lower, extent)};
    }
    default:
        return composed_model(random,
                              {old, random_model(random, element, depth / 2), basic_model(random, element)});
    }
}

} // namespace moor::unit

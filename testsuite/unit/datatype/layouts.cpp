#include "datatype/external32.hpp"
#include "datatype/walk.hpp"
#include "testsuite/unit/datatype/model.hpp"
#include "testsuite/unit/unit.hpp"

#include <set>

using namespace moor;
using namespace moor::datatype;
using namespace moor::unit;

namespace {

const Layout& integer = layout_of(Element::int32);

template <class Property>
void for_random_models(Property property)
{
    for (int seed = 0; seed < 1500; seed++) {
        Random random(seed);
        const Model model = random_model(random, Element::mixed, seed % 5);
        property(random, model, seed % 7 == 0 && model.entries.size() < 20 ? 150 : between(random, 1, 4));
    }
}

} // namespace

TEST(sizes_and_bounds_follow_the_type_map)
{
    for_random_models([](Random&, const Model& model, Count) {
        const Layout& layout = *model.layout;
        const std::vector<Bytes> positions = model.positions(1);
        EXPECT(layout.size() == std::ssize(positions));
        if (!positions.empty()) {
            EXPECT(layout.true_lower_bound() == *std::min_element(positions.begin(), positions.end()));
            EXPECT(layout.true_upper_bound() == *std::max_element(positions.begin(), positions.end()) + 1);
        }
        if (model.lower_markers.empty()) {
            EXPECT(layout.lower_bound() == layout.true_lower_bound());
            EXPECT(layout.upper_bound() >= layout.true_upper_bound());
            EXPECT(layout.upper_bound() <= layout.true_upper_bound() + 4); // a pair's padding
        } else {
            EXPECT(layout.lower_bound() ==
                   *std::min_element(model.lower_markers.begin(), model.lower_markers.end()));
            EXPECT(layout.upper_bound() ==
                   *std::max_element(model.upper_markers.begin(), model.upper_markers.end()));
        }
    });
}

TEST(any_range_packs_and_unpacks_the_bytes_of_the_type_map_and_no_others)
{
    for_random_models([](Random& random, const Model& model, Count count) {
        const std::vector<Bytes> positions = model.positions(count);
        const Span span = model.layout->span(count);
        std::vector<std::byte> memory = random_bytes(random, span.size);
        const Buffer buffer = model.layout->buffer(span.origin_in(memory.data()), count);
        const bool overlaps = std::set<Bytes>(positions.begin(), positions.end()).size() != positions.size();

        for (int round = 0; round < 4; round++) {
            const Bytes offset = round == 0 ? 0 : between(random, 0, buffer.size);
            const Bytes size = round == 0 ? buffer.size : between(random, 0, buffer.size - offset);

            std::vector<std::byte> stream(size);
            pack(buffer, offset, stream.data(), size);
            for (Bytes i = 0; i < size; i++) {
                EXPECT(stream[i] == memory.at(positions[offset + i] - span.offset));
            }

            stream = random_bytes(random, size);
            std::vector<std::byte> expected = memory;
            for (Bytes i = 0; i < size; i++) {
                expected[positions[offset + i] - span.offset] = stream[i];
            }
            unpack(buffer, offset, stream.data(), size);
            EXPECT(overlaps || memory == expected);
        }
    });
}

TEST(runs_come_in_order_and_as_long_as_they_can_be)
{
    for_random_models([](Random& random, const Model& model, Count count) {
        const std::vector<Bytes> positions = model.positions(count);
        const Bytes offset = between(random, 0, std::ssize(positions));
        const Bytes size = between(random, 0, std::ssize(positions) - offset);

        std::vector<Bytes> seen;
        for_each_run(*model.layout, offset, size, [&](Span run) {
            EXPECT(run.size > 0 && (seen.empty() || seen.back() + 1 != run.offset));
            for (Bytes i = 0; i < run.size; i++) {
                seen.push_back(run.offset + i);
            }
        });
        EXPECT(seen == std::vector(positions.begin() + offset, positions.begin() + offset + size));
    });
}

TEST(a_copy_between_two_layouts_keeps_the_stream)
{
    const auto every_other_byte = resized(layout_of(Element::byte), 0, 2);
    for_random_models([&](Random& random, const Model& model, Count count) {
        const std::vector<Bytes> positions = model.positions(count);
        const Span span = model.layout->span(count);
        std::vector<std::byte> from = random_bytes(random, span.size);
        std::vector<std::byte> to(2 * positions.size());

        copy(every_other_byte->buffer(to.data(), std::ssize(positions)),
             model.layout->buffer(span.origin_in(from.data()), count), std::ssize(positions));
        for (std::size_t i = 0; i < positions.size(); i++) {
            EXPECT(to[2 * i] == from[positions[i] - span.offset] && to[2 * i + 1] == std::byte{0});
        }
    });
}

TEST(elements_are_counted_in_any_prefix_that_ends_between_two)
{
    for_random_models([](Random&, const Model& model, Count) {
        Bytes size = 0;
        Count elements = 0;
        for (int item = 0; item < 2; item++) {
            for (const Model::Entry& entry : model.entries) {
                EXPECT(entry.size == 1 || !count_elements(*model.layout, size + entry.size - 1));
                size += entry.size;
                elements++;
                EXPECT(count_elements(*model.layout, size) == elements);
                EXPECT(size_of_elements(*model.layout, elements) == size);
            }
        }
    });
}

TEST(different_descriptions_of_the_same_bytes_become_the_same_few_nodes)
{
    LayoutBuilder adjacent;
    adjacent.add(integer, 1, 8);
    adjacent.add(layout_of(Element::float32), 3, 12);
    EXPECT(adjacent.finish_struct()->is_contiguous());
    EXPECT(strided(integer, 1000, 3, 12)->is_contiguous());

    LayoutBuilder regular;
    for (Bytes i = 0; i < 100; i++) {
        regular.add(integer, 1, 8 * i);
    }
    const auto rows = strided(*regular.finish(), 50, 1, 800);
    const Shape& shape = *rows->description().shape;
    EXPECT(shape.kind == Shape::Kind::strided && shape.count == 5000 && shape.stride == 8 && !shape.child);
}

TEST(the_far_end_of_a_huge_layout_is_found_without_walking_there)
{
    constexpr Count many = Count{1} << 28;
    const auto layout = strided(*strided(integer, many, 1, 8), many, 1, 8 * many + 4);
    std::vector<Bytes> offsets;
    for_each_run(*layout, layout->size() - 8, 8, [&](Span run) { offsets.push_back(run.offset); });

    const Bytes last = (many - 1) * (8 * many + 4) + (many - 1) * 8;
    EXPECT(offsets == std::vector<Bytes>{last - 8, last});
}

TEST(a_struct_is_padded_as_in_c_unless_its_upper_bound_is_explicit)
{
    const auto extent_with = [](const Layout& first) {
        LayoutBuilder builder;
        builder.add(first, 1, 0);
        builder.add(layout_of(Element::character), 1, 16);
        return builder.finish_struct()->extent();
    };
    ck_assert_int_eq(extent_with(layout_of(Element::float64)), 24);
    ck_assert_int_eq(extent_with(*resized(layout_of(Element::float64), 0, 9)), 9);
}

TEST(scratch_memory_covers_whole_structs_but_not_a_whole_huge_array)
{
    const Span structs = resized(integer, -16, 48)->span(4);
    EXPECT(structs.offset == -16 && structs.size == 4 * 48);

    const Span corner = resized(integer, -1024 * MiB, 2048 * MiB)->span(1);
    EXPECT(corner.offset == 0 && corner.size == 4);
}

TEST(an_array_section_holds_the_selected_indices_in_order)
{
    Random random(1);
    for (int round = 0; round < 500; round++) {
        DimensionSlice dimensions[2];
        for (DimensionSlice& dimension : dimensions) {
            const Count block = between(random, 1, 4);
            const Count owners = between(random, 0, 3);
            dimension = {between(random, 1, 14), block * between(random, 0, 2), block, block * owners};
        }
        const auto holds = [](const DimensionSlice& dimension, Count index) {
            const Count past = index - dimension.start;
            return past >= 0 && (dimension.period != 0 ? past % dimension.period : past) < dimension.block;
        };

        std::vector<int> array(dimensions[0].size * dimensions[1].size);
        std::vector<int> expected;
        for (int i = 0; i < std::ssize(array); i++) {
            array[i] = i;
            if (holds(dimensions[0], i % dimensions[0].size) &&
                holds(dimensions[1], i / dimensions[0].size)) {
                expected.push_back(i);
            }
        }

        const auto part = array_section(integer, dimensions);
        EXPECT(part->lower_bound() == 0 && part->extent() == 4 * std::ssize(array));
        std::vector<int> packed(part->size() / 4);
        copy(plain_bytes(packed.data(), part->size()), part->buffer(array.data(), 1), part->size());
        EXPECT(packed == expected);
    }
}

TEST(sizes_and_bounds_past_64_bits_are_refused)
{
    const auto huge = contiguous(integer, INT64_MAX / 4);
    EXPECT(huge->allows(1) && !huge->allows(2) && !integer.allows(-1));
    EXPECT(integer.allows(INT64_MAX / 4) && !integer.allows(INT64_MAX / 4 + 1));
    EXPECT(!size_of_elements(integer, INT64_MAX / 2));

    EXPECT_CONTAINS(error_of([&] { contiguous(*huge, 2); }), "64 bits");
    EXPECT_CONTAINS(error_of([] { strided(integer, 3, 1, INT64_MIN / 2); }), "64 bits");
    EXPECT_CONTAINS(error_of([] { resized(integer, INT64_MAX, 1); }), "64 bits");
    EXPECT_CONTAINS(error_of([] {
                        LayoutBuilder builder;
                        builder.add(integer, 1, INT64_MIN);
                        builder.add(integer, 1, 0);
                        builder.finish();
                    }),
                    "64 bits");
}

TEST(external32_is_big_endian_with_the_standards_sizes)
{
    struct Record {
        long number;
        wchar_t letter;
        long double real;
        float complex[2];
        Pair<short, int> pair;
    };
    LayoutBuilder builder;
    builder.add(layout_of(Element::c_long), 1, offsetof(Record, number));
    builder.add(layout_of(Element::wide_character), 1, offsetof(Record, letter));
    builder.add(layout_of(Element::long_double), 1, offsetof(Record, real));
    builder.add(layout_of(Element::complex_float32), 1, offsetof(Record, complex));
    builder.add(layout_of(Element::short_int), 1, offsetof(Record, pair));
    const auto layout = builder.finish_struct();

    const unsigned char expected[] = {
        0xff, 0xff, 0xff, 0xfe,                                        // -2
        0x20, 0xac,                                                    // the euro sign
        0xbf, 0xff, 0x80, 0,    0,    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, // -1.5
        0x3f, 0x80, 0,    0,    0x40, 0, 0, 0,                         // 1 + 2i
        1,    2,    0,    0,    3,    4,
    };
    ck_assert_int_eq(external_size(*layout), sizeof expected);

    const Record record = {-2, 0x20ac, -1.5L, {1, 2}, {0x102, 0x304}};
    const Record records[] = {record, record};
    std::byte packed[2 * sizeof expected];
    pack_external(records, 2, *layout, packed);
    ck_assert_mem_eq(packed, expected, sizeof expected);
    ck_assert_mem_eq(packed + sizeof expected, expected, sizeof expected);

    Record back[2] = {};
    unpack_external(back, 2, *layout, packed);
    EXPECT(back[1].number == -2 && back[1].letter == 0x20ac && back[1].real == -1.5L);
    EXPECT(back[1].complex[1] == 2 && back[1].pair.value == 0x102 && back[1].pair.index == 0x304);
}

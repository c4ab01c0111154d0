#include "datatype/reduction.hpp"
#include "datatype/short_float.hpp"
#include "datatype/traits.hpp"
#include "testsuite/unit/datatype/model.hpp"
#include "testsuite/unit/unit.hpp"

#include <cmath>
#include <complex>
#include <set>

using namespace moor;
using namespace moor::datatype;
using namespace moor::unit;

namespace {

std::int64_t by_definition(Operation operation, std::int64_t a, std::int64_t b)
{
    const std::int64_t results[] = {std::max(a, b), std::min(a, b), a + b, a * b, a && b, a || b, !a != !b,
                                    a & b,          a | b,          a ^ b, 0,     0,      a,      b};
    return results[static_cast<int>(operation)];
}

// Stores a small integer as an element of one kind, and compares it again.
struct Number {
    Element element;
    bool is_signed;
    void (*store)(std::int64_t value, std::byte* to);
    bool (*equals)(std::int64_t value, const std::byte* stored);
};

template <class T>
Number number(Element element)
{
    return {element, T(-1) < T(1),
            [](std::int64_t value, std::byte* to) {
                const auto converted = static_cast<T>(value);
                std::memcpy(to, &converted, sizeof converted);
            },
            [](std::int64_t value, const std::byte* stored) {
                T found;
                std::memcpy(&found, stored, sizeof found);
                return found == static_cast<T>(value);
            }};
}

// Tries every length up to a few vectors, unaligned, with the result in each operand and in a third array.
void check_kernel(Kernel kernel, Operation operation, const Number& type)
{
    Random random(7);
    const Bytes size = layout_of(type.element).size();
    for (Count count = 0; count < 70; count++) {
        std::vector<std::byte> arrays[3];
        for (auto& array : arrays) {
            array.resize(1 + count * size);
        }
        std::vector<std::int64_t> expected;
        for (Count i = 0; i < count; i++) {
            const auto draw = [&] {
                return (random() % 4 != 0 ? between(random, 0, 255) : 0) - 128 * type.is_signed * (i % 2);
            };
            const std::int64_t a = size == 1 && type.is_signed ? static_cast<std::int8_t>(draw()) : draw();
            const std::int64_t b = size == 1 && type.is_signed ? static_cast<std::int8_t>(draw()) : draw();
            type.store(a, &arrays[0][1 + i * size]);
            type.store(b, &arrays[1][1 + i * size]);
            expected.push_back(by_definition(operation, a, b));
        }

        std::byte* out = arrays[count % 3].data() + 1;
        kernel(arrays[0].data() + 1, arrays[1].data() + 1, out, count);
        for (Count i = 0; i < count; i++) {
            EXPECT(type.equals(expected[i], out + i * size));
        }
    }
}

template <class T>
T reduce_one(Operation operation, Element element, T left, T right)
{
    Reduction(operation, layout_of(element)).apply(&left, &right, 1);
    return right;
}

template <class Value, class Index>
void check_locations(Element element)
{
    const auto winner = [&](Operation operation, Pair<Value, Index> left, Pair<Value, Index> right) {
        return static_cast<int>(reduce_one(operation, element, left, right).index);
    };
    EXPECT(layout_of(element).extent() == sizeof(Pair<Value, Index>));
    EXPECT(winner(Operation::max_location, {5, 1}, {-6, 2}) == 1 &&
           winner(Operation::max_location, {5, 1}, {6, 2}) == 2);
    EXPECT(winner(Operation::min_location, {5, 1}, {-6, 2}) == 2 &&
           winner(Operation::min_location, {5, 1}, {6, 2}) == 1);
    EXPECT(winner(Operation::max_location, {5, 3}, {5, 2}) == 2 &&
           winner(Operation::min_location, {5, 1}, {5, 2}) == 1);
    EXPECT(winner(Operation::replace, {5, 1}, {6, 2}) == 1 && winner(Operation::no_op, {5, 1}, {4, 2}) == 2);
}

} // namespace

TEST(every_kernel_agrees_with_arithmetic)
{
    const Number types[] = {
        number<std::uint8_t>(Element::byte),
        number<char>(Element::character),
        number<std::int8_t>(Element::int8),
        number<std::uint8_t>(Element::uint8),
        number<std::int16_t>(Element::int16),
        number<std::uint16_t>(Element::uint16),
        number<std::int32_t>(Element::int32),
        number<std::uint32_t>(Element::uint32),
        number<std::int64_t>(Element::int64),
        number<std::uint64_t>(Element::uint64),
        number<long>(Element::c_long),
        number<unsigned long>(Element::c_unsigned_long),
        number<Int128>(Element::int128),
        number<std::uint8_t>(Element::logical8),
        number<std::int16_t>(Element::logical16),
        number<std::int32_t>(Element::logical32),
        number<std::int64_t>(Element::logical64),
        number<Int128>(Element::logical128),
        number<float>(Element::float32),
        number<double>(Element::float64),
        number<long double>(Element::long_double),
        number<Float128>(Element::float128),
    };
    int defined = 0;
    for (const Number& type : types) {
        for (int i = 0; i <= static_cast<int>(Operation::no_op); i++) {
            const auto operation = static_cast<Operation>(i);
            if (find_kernel(operation, type.element) != nullptr) {
                check_kernel(find_kernel(operation, type.element), operation, type);
                check_kernel(find_portable_kernel(operation, type.element), operation, type);
                defined++;
            }
        }
    }
    // Bytes, integers, logicals and reals, each with replace and no_op.
    ck_assert_int_eq(defined, 5 + 12 * 12 + 5 * 5 + 4 * 6);
}

TEST(complex_numbers_add_and_multiply_but_have_no_order)
{
    const auto check = [](Element element, auto one) {
        using Complex = std::complex<decltype(one)>;
        EXPECT(reduce_one(Operation::sum, element, Complex(1, 2), Complex(3, -5)) == Complex(4, -3));
        EXPECT(reduce_one(Operation::product, element, Complex(1, 2), Complex(3, -5)) == Complex(13, 1));
        EXPECT(find_kernel(Operation::max, element) == nullptr);
    };
    check(Element::complex_float32, 1.0F);
    check(Element::complex_float64, 1.0);
    check(Element::complex_long_double, 1.0L);
}

TEST(locations_go_to_the_better_value_and_then_to_the_lower_index)
{
    check_locations<short, int>(Element::short_int);
    check_locations<int, int>(Element::int_int);
    check_locations<long, int>(Element::long_int);
    check_locations<float, int>(Element::float_int);
    check_locations<double, int>(Element::double_int);
    check_locations<long double, int>(Element::long_double_int);
    check_locations<float, float>(Element::float_float);
    check_locations<double, double>(Element::double_double);
}

TEST(short_floats_round_to_nearest_even)
{
    for (std::uint16_t bits = 0; bits < 0x7c00; bits++) {
        const int exponent = bits >> 10;
        const float value = Float16{bits}.widen();
        EXPECT(value ==
               std::ldexp((bits & 0x3ff) + (exponent != 0 ? 1024.0F : 0.0F), std::max(exponent, 1) - 25));
        EXPECT(Float16::narrow(value).bits == bits && Float16::narrow(-value).bits == (bits | 0x8000));

        const float halfway = value + std::ldexp(1.0F, std::max(exponent, 1) - 26);
        EXPECT(Float16::narrow(halfway).bits == bits + (bits & 1));
    }
    EXPECT(std::isinf(Float16::narrow(1e9F).widen()) && std::isnan(Float16::narrow(NAN).widen()));

    EXPECT(reduce_one<std::uint16_t>(Operation::sum, Element::float16, 0x3c00, 0x4000) == 0x4200);  // 1 + 2
    EXPECT(reduce_one<std::uint16_t>(Operation::sum, Element::bfloat16, 0x4380, 0x4040) == 0x4382); // 256 + 3
}

TEST(built_in_operators_reach_every_element_of_a_derived_layout_and_nothing_else)
{
    for (int seed = 0; seed < 600; seed++) {
        Random random(seed);
        const bool pairs = seed % 2 == 0;
        const Model model = random_model(random, pairs ? Element::short_int : Element::int32, 1 + seed % 3);
        const Count count = seed % 5 == 0 && model.entries.size() < 20 ? 400 : 2;
        const std::vector<Bytes> positions = model.positions(count);
        if (positions.empty() ||
            std::set<Bytes>(positions.begin(), positions.end()).size() != positions.size()) {
            continue;
        }

        const Span span = model.layout->span(count);
        std::vector<std::byte> left = random_bytes(random, span.size);
        std::vector<std::byte> right = random_bytes(random, span.size);
        std::vector<std::byte> expected = right;
        for (const Bytes position : positions) {
            const Bytes i = position - span.offset;
            expected[i] = pairs ? left[i] : left[i] ^ right[i];
        }

        Reduction(pairs ? Operation::replace : Operation::bitwise_xor, *model.layout)
            .apply(span.origin_in(left.data()), span.origin_in(right.data()), count);
        EXPECT(right == expected);
    }
}

TEST(a_user_operator_keeps_its_operands_in_order_wherever_the_result_goes)
{
    struct Subtract : UserOperator {
        void apply(const void* left, void* right, Count count) const override
        {
            for (Count i = 0; i < 2 * count; i += 2) {
                static_cast<int*>(right)[i] = static_cast<const int*>(left)[i] - static_cast<int*>(right)[i];
            }
        }
    };
    const Reduction reduction(make_ref<Subtract>(), false, *resized(layout_of(Element::int32), 0, 8));
    EXPECT(!reduction.is_commutative());

    for (int out = 0; out < 3; out++) {
        int arrays[3][3] = {{10, -1, 20}, {1, -2, 5}, {0, -3, 0}};
        reduction.apply(arrays[0], arrays[1], arrays[out], 2);
        EXPECT(arrays[out][0] == 9 && arrays[out][1] == -1 - out && arrays[out][2] == 15);
    }
}

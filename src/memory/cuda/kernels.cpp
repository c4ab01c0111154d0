#include "memory/cuda/kernels.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::memory::cuda {
namespace {

using Form = Number::Form;

// Runs `body` for each `index` below `count`, spread over all threads.
std::string for_each_index(const std::string& body)
{
    return fmt::format(R"(
    .reg .b32 block, block_size, thread, blocks;
    .reg .b64 index, step;
    .reg .pred is_done;
    mov.u32 block, %ctaid.x;
    mov.u32 block_size, %ntid.x;
    mov.u32 thread, %tid.x;
    mov.u32 blocks, %nctaid.x;
    mad.lo.u32 thread, block, block_size, thread;
    cvt.u64.u32 index, thread;
    mul.lo.u32 blocks, blocks, block_size;
    cvt.u64.u32 step, blocks;
next:
    setp.ge.u64 is_done, index, count;
    @is_done ret;
    {}
    add.u64 index, index, step;
    bra next;)",
                       body);
}

// Sets the register `side` to the address of word `index` of the Scattered at `at` in the argument.
std::string find_word(const char* side, std::size_t at)
{
    return fmt::format(
        R"(
    ld.param.u64 {side}, [work+{first_byte}];
    ld.param.u64 table, [work+{table}];
    ld.param.u64 node, [work+{root}];
    ld.param.u64 size, [work+{item_size}];
    ld.param.u64 stride, [work+{item_extent}];
    ld.param.u64 offset, [work+{offset}];
    mad.lo.u64 offset, index, word, offset;
    mov.u64 kind, {strided};
    setp.eq.u64 test, size, 0;
    @test bra {side}_found;
{side}_equal_blocks:
    div.u64 low, offset, size;
    mul.lo.u64 value, low, size;
    sub.u64 offset, offset, value;
    mul.lo.u64 value, low, stride;
    setp.eq.u64 test, kind, {indexed};
    @test mad.lo.u64 entry, low, 8, entry;
    @test ld.global.u64 value, [entry+32];
{side}_descend:
    add.u64 {side}, {side}, value;
    setp.eq.u64 test, node, 0;
    @test bra {side}_found;
    mad.lo.u64 entry, node, 8, table;
    ld.global.u64 kind, [entry];
    ld.global.u64 size, [entry+8];
    ld.global.u64 stride, [entry+16];
    ld.global.u64 node, [entry+24];
    setp.ne.u64 test, kind, {sequence};
    @test bra {side}_equal_blocks;
    mov.u64 low, 0;
{side}_search:
    shr.u64 half, size, 1;
    add.u64 middle, low, half;
    mad.lo.u64 value, middle, 24, entry;
    ld.global.u64 value, [value+32];
    setp.le.u64 test, value, offset;
    @test mov.u64 low, middle;
    sub.u64 size, size, half;
    setp.gt.u64 test, size, 1;
    @test bra {side}_search;
    mad.lo.u64 entry, low, 24, entry;
    ld.global.u64 value, [entry+32];
    sub.u64 offset, offset, value;
    ld.global.u64 value, [entry+40];
    ld.global.u64 node, [entry+48];
    bra {side}_descend;
{side}_found:
    add.u64 {side}, {side}, offset;)",
        fmt::arg("side", side), fmt::arg("first_byte", at + offsetof(Scattered, first_byte)),
        fmt::arg("table", at + offsetof(Scattered, table)), fmt::arg("root", at + offsetof(Scattered, root)),
        fmt::arg("item_size", at + offsetof(Scattered, item_size)),
        fmt::arg("item_extent", at + offsetof(Scattered, item_extent)),
        fmt::arg("offset", at + offsetof(Scattered, offset)), fmt::arg("strided", int{Scattered::strided}),
        fmt::arg("indexed", int{Scattered::indexed}), fmt::arg("sequence", int{Scattered::sequence}));
}

// Each thread finds one word on both sides, and moves it.
std::string copy_source()
{
    std::string body =
        find_word("to", offsetof(ScatteredCopy, to)) + find_word("from", offsetof(ScatteredCopy, from));
    for (const int size : {1, 2, 4, 8, 16}) {
        body += fmt::format(R"(
    setp.eq.u64 test, word, {0};
    @test ld.global.{1} {2}, [from];
    @test st.global.{1} [to], {2};)",
                            size, size == 16 ? "v2.u64" : fmt::format("u{}", 8 * size),
                            size == 16 ? "{value, half}" : "value");
    }
    return fmt::format(R"(
.visible .entry {}(.param .align 8 .b8 work[{}])
{{
    .reg .b64 count, word, to, from, table, node, entry, kind, size, stride, offset, low, half, middle, value;
    .reg .pred test;
    ld.param.u64 count, [work+{}];
    ld.param.u64 word, [work+{}];
    div.u64 count, count, word;
    {}
}})",
                       copy_kernel, sizeof(ScatteredCopy), offsetof(ScatteredCopy, size),
                       offsetof(ScatteredCopy, word), for_each_index(body));
}

struct ScalarType {
    const char* name;
    int size;
    const char* wide; // the type of the registers that hold it
};

ScalarType type_of(Scalar scalar)
{
    constexpr ScalarType types[] = {
        {"s8", 1, "s64"},  {"s16", 2, "s64"},  {"s32", 4, "s64"}, {"s64", 8, "s64"},
        {"u8", 1, "u64"},  {"u16", 2, "u64"},  {"u32", 4, "u64"}, {"u64", 8, "u64"},
        {"f16", 2, "f32"}, {"bf16", 2, "f32"}, {"f32", 4, "f32"}, {"f64", 8, "f64"},
    };
    return types[static_cast<std::size_t>(scalar)];
}

// The 16-bit formats are widened and rounded as in datatype/short_float.hpp.
std::string load(Scalar scalar, const char* to, const char* array, int offset)
{
    const std::string address = fmt::format("[{}+{}]", array, offset);
    if (scalar == Scalar::float16) {
        return fmt::format("ld.global.b16 narrow, {}; cvt.f32.f16 {}, narrow;\n", address, to);
    }
    if (scalar == Scalar::bfloat16) {
        return fmt::format("ld.global.u16 bits, {}; shl.b32 bits, bits, 16; mov.b32 {}, bits;\n", address,
                           to);
    }
    return fmt::format("ld.global.{} {}, {};\n", type_of(scalar).name, to, address);
}

std::string store(Scalar scalar, const char* from, int offset)
{
    if (scalar == Scalar::float16) {
        return fmt::format("cvt.rn.f16.f32 narrow, {}; st.global.b16 [out+{}], narrow;\n", from, offset);
    }
    if (scalar == Scalar::bfloat16) {
        return fmt::format(R"(
    mov.b32 bits, {0};
    setp.nan.f32 test, {0}, {0};
    @test mov.u32 bits, 0x7fc00000;
    shr.u32 odd, bits, 16;
    and.b32 odd, odd, 1;
    add.u32 bits, bits, odd;
    add.u32 bits, bits, 0x7fff;
    shr.u32 bits, bits, 16;
    st.global.u16 [out+{1}], bits;)",
                           from, offset);
    }
    return fmt::format("st.global.{} [out+{}], {};\n", type_of(scalar).name, offset, from);
}

// A kernel is bound by memory, so it can afford to step over the operations that were not chosen.
std::string when(Operation operation, const std::string& instructions)
{
    return fmt::format("setp.ne.u32 test, operation, {0}; @test bra after_{0};\n{1}\nafter_{0}:\n",
                       static_cast<int>(operation), instructions);
}

// These set a = a op b. The second half of a complex number or a pair is in a2 and b2. An explicit rounding
// mode keeps the driver from fusing a product and a sum, which the CPU's kernels do not do either.

std::string combine_scalars(Scalar scalar)
{
    const char* wide = type_of(scalar).wide;
    const auto keep_if = [&](const char* comparison) {
        return fmt::format("setp.{0}.{1} test, a, b; selp.{1} a, a, b, test;", comparison, wide);
    };
    std::string text = when(Operation::max, keep_if("gt")) + when(Operation::min, keep_if("lt"));
    if (scalar >= Scalar::float16) {
        return text + when(Operation::sum, fmt::format("add.rn.{} a, a, b;", wide)) +
               when(Operation::product, fmt::format("mul.rn.{} a, a, b;", wide));
    }

    text += when(Operation::sum, "add.u64 a, a, b;") + when(Operation::product, "mul.lo.u64 a, a, b;");
    const auto logical = [](const char* name) {
        return fmt::format("setp.ne.u64 test, a, 0; setp.ne.u64 other, b, 0;\n"
                           "{}.pred test, test, other; selp.u64 a, 1, 0, test;",
                           name);
    };
    return text + when(Operation::logical_and, logical("and")) + when(Operation::logical_or, logical("or")) +
           when(Operation::logical_xor, logical("xor")) + when(Operation::bitwise_and, "and.b64 a, a, b;") +
           when(Operation::bitwise_or, "or.b64 a, a, b;") + when(Operation::bitwise_xor, "xor.b64 a, a, b;");
}

std::string combine_complex(Scalar scalar)
{
    const char* wide = type_of(scalar).wide;
    return when(Operation::sum, fmt::format("add.rn.{0} a, a, b; add.rn.{0} a2, a2, b2;", wide)) +
           when(Operation::product, fmt::format(R"(
    .reg .{0} real, term;
    mul.rn.{0} real, a, b;
    mul.rn.{0} term, a2, b2;
    mul.rn.{0} a2, a2, b;
    mul.rn.{0} b2, a, b2;
    sub.rn.{0} a, real, term;
    add.rn.{0} a2, b2, a2;)",
                                                wide));
}

std::string combine_pairs(const Number& number)
{
    const auto keep_if = [&](const char* comparison) {
        return fmt::format(R"(
    setp.eq.{1} test, a, b;
    setp.lt.{2} other, a2, b2;
    and.pred other, test, other;
    setp.{0}.{1} test, a, b;
    or.pred test, test, other;
    selp.{1} a, a, b, test;
    selp.{2} a2, a2, b2, test;)",
                           comparison, type_of(number.value).wide, type_of(number.index).wide);
    };
    return when(Operation::max_location, keep_if("gt")) + when(Operation::min_location, keep_if("lt"));
}

std::string reduction_source(const Number& number)
{
    const bool has_second = number.form != Form::scalar;
    const Scalar second = number.form == Form::pair ? number.index : number.value;
    const int half = std::max(type_of(number.value).size, type_of(second).size);

    std::string body;
    for (const char* array : {"left", "right", "out"}) {
        body += fmt::format("ld.param.u64 {0}, [{0}_array]; mad.lo.u64 {0}, index, {1}, {0};\n", array,
                            has_second ? 2 * half : half);
    }
    body += load(number.value, "a", "left", 0) + load(number.value, "b", "right", 0);
    if (has_second) {
        body += load(second, "a2", "left", half) + load(second, "b2", "right", half);
        body += number.form == Form::pair ? combine_pairs(number) : combine_complex(number.value);
        body += store(second, "a2", half);
    } else {
        body += combine_scalars(number.value);
    }
    body += store(number.value, "a", 0);

    return fmt::format(R"(
.visible .entry {}(.param .u64 left_array, .param .u64 right_array, .param .u64 out_array,
                   .param .u64 length, .param .u32 chosen)
{{
    .reg .{} a, b;
    .reg .{} a2, b2;
    .reg .b64 left, right, out, count;
    .reg .b32 operation, bits, odd;
    .reg .b16 narrow;
    .reg .pred test, other;
    ld.param.u64 count, [length];
    ld.param.u32 operation, [chosen];
    {}
}})",
                       reduction_kernel(number), type_of(number.value).wide, type_of(second).wide,
                       for_each_index(body));
}

std::vector<Number> all_numbers()
{
    using enum Scalar;
    std::vector<Number> numbers;
    for (int scalar = 0; scalar <= static_cast<int>(float64); scalar++) {
        numbers.push_back({static_cast<Scalar>(scalar)});
    }
    for (const Scalar part : {float16, float32, float64}) {
        numbers.push_back({part, Form::complex});
    }
    for (const Scalar value : {int16, int32, int64, float32, float64}) {
        numbers.push_back({value, Form::pair, int32});
    }
    for (const Scalar both : {float32, float64}) {
        numbers.push_back({both, Form::pair, both});
    }
    return numbers;
}

} // namespace

std::string reduction_kernel(const Number& number)
{
    const char* value = type_of(number.value).name;
    if (number.form == Form::pair) {
        return fmt::format("reduce_{}_{}", value, type_of(number.index).name);
    }
    return fmt::format("reduce_{}{}", number.form == Form::complex ? "complex_" : "", value);
}

std::string kernel_source()
{
    std::string source = ".version 6.0\n.target sm_50\n.address_size 64\n" + copy_source();
    for (const Number& number : all_numbers()) {
        source += reduction_source(number);
    }
    return source + "\n";
}

std::vector<std::string> kernel_names()
{
    std::vector<std::string> names = {copy_kernel};
    for (const Number& number : all_numbers()) {
        names.push_back(reduction_kernel(number));
    }
    return names;
}

} // namespace moor::memory::cuda

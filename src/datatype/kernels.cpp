// The kernels of the built-in operators. They use the compiler's vector types, because at -O2 its vectorizer
// skips a loop whose operands may be the same array.
#include "datatype/reduction.hpp"
#include "datatype/short_float.hpp"
#include "datatype/traits.hpp"

#include <type_traits>

namespace moor::datatype {
namespace {

template <class T>
struct [[gnu::packed, gnu::may_alias]] Unaligned
{
    T item;
};

template <class T>
Unaligned<T>* array_of(const void* address)
{
    return static_cast<Unaligned<T>*>(const_cast<void*>(address));
}

// left = left op right, for scalars and vectors alike. References keep wide vectors out of the calling
// convention, which differs between instruction sets.
template <Operation Op, class T>
[[gnu::always_inline]] inline void combine(T& left, const T& right)
{
    if constexpr (Op == Operation::max) {
        left = left > right ? left : right;
    } else if constexpr (Op == Operation::min) {
        left = left < right ? left : right;
    } else if constexpr (Op == Operation::sum) {
        left = left + right;
    } else if constexpr (Op == Operation::product && std::is_integral_v<T>) {
        left = 1U * left * right; // promotion to int could overflow
    } else if constexpr (Op == Operation::product) {
        left = left * right;
    } else if constexpr (Op == Operation::logical_and) {
        left = (T)((left != 0) & (right != 0) & 1);
    } else if constexpr (Op == Operation::logical_or) {
        left = (T)(((left | right) != 0) & 1);
    } else if constexpr (Op == Operation::logical_xor) {
        left = (T)(((left != 0) ^ (right != 0)) & 1);
    } else if constexpr (Op == Operation::bitwise_and) {
        left = left & right;
    } else if constexpr (Op == Operation::bitwise_or) {
        left = left | right;
    } else {
        static_assert(Op == Operation::bitwise_xor);
        left = left ^ right;
    }
}

template <class T>
constexpr bool is_short_float = std::is_class_v<T>;

template <class T>
auto widen(T value)
{
    if constexpr (is_short_float<T>) {
        return value.widen();
    } else {
        return value;
    }
}

template <class T, class Wide>
T narrow(Wide value)
{
    if constexpr (is_short_float<T>) {
        return T::narrow(value);
    } else {
        return value;
    }
}

template <Operation Op, class T>
[[gnu::always_inline]] inline void combine_range(const void* left, const void* right, void* out, Count begin,
                                                 Count end)
{
    for (Count i = begin; i < end; i++) {
        auto value = widen<T>(array_of<T>(left)[i].item);
        combine<Op>(value, widen<T>(array_of<T>(right)[i].item));
        array_of<T>(out)[i].item = narrow<T>(value);
    }
}

template <Operation Op, class T, std::size_t Width>
[[gnu::always_inline]] inline void combine_vectors(const void* left, const void* right, void* out,
                                                   Count count)
{
    using Vector [[gnu::vector_size(Width)]] = T;
    using InMemory [[gnu::vector_size(Width), gnu::aligned(1), gnu::may_alias]] = T;
    constexpr Count lanes = Width / sizeof(T);

    Count done = 0;
    for (; done + lanes <= count; done += lanes) {
        Vector value = *reinterpret_cast<const InMemory*>(array_of<T>(left) + done);
        const Vector other = *reinterpret_cast<const InMemory*>(array_of<T>(right) + done);
        combine<Op>(value, other);
        *reinterpret_cast<InMemory*>(array_of<T>(out) + done) = value;
    }
    combine_range<Op, T>(left, right, out, done, count);
}

template <class T>
constexpr bool has_vectors = sizeof(T) <= 8 && !is_short_float<T>;

// Each instruction set provides kernel<Op, T, Parts>, where an element is `Parts` values of T.
struct Portable {
    template <Operation Op, class T, Count Parts = 1>
    static void kernel(const void* left, const void* right, void* out, Count count)
    {
        if constexpr (has_vectors<T>) {
            combine_vectors<Op, T, 16>(left, right, out, count * Parts);
        } else {
            combine_range<Op, T>(left, right, out, 0, count * Parts);
        }
    }
};

#ifdef __x86_64__
// Reductions are bound by memory, so AVX-512 would add little, and it lowers some CPUs' clocks.
struct Avx2 {
    template <Operation Op, class T, Count Parts = 1>
    [[gnu::target("avx2")]] static void kernel(const void* left, const void* right, void* out, Count count)
    {
        combine_vectors<Op, T, 32>(left, right, out, count * Parts);
    }
};
#endif

template <class T>
void multiply_complex(const void* left, const void* right, void* out, Count count)
{
    for (Count i = 0; i < 2 * count; i += 2) {
        const auto a = widen<T>(array_of<T>(left)[i].item);
        const auto b = widen<T>(array_of<T>(left)[i + 1].item);
        const auto c = widen<T>(array_of<T>(right)[i].item);
        const auto d = widen<T>(array_of<T>(right)[i + 1].item);
        array_of<T>(out)[i].item = narrow<T>(a * c - b * d);
        array_of<T>(out)[i + 1].item = narrow<T>(a * d + b * c);
    }
}

// Works field by field, because a pair's padding must not be read or written.
template <Operation Op, class Value, class Index>
void choose_pairs(const void* left, const void* right, void* out, Count count)
{
    using Item = Pair<Value, Index>;
    for (Count i = 0; i < count; i++) {
        const Item one = {array_of<Item>(left)[i].item.value, array_of<Item>(left)[i].item.index};
        const Item other = {array_of<Item>(right)[i].item.value, array_of<Item>(right)[i].item.index};

        bool take_left = Op == Operation::replace;
        if constexpr (Op == Operation::max_location || Op == Operation::min_location) {
            const bool is_better =
                Op == Operation::max_location ? one.value > other.value : one.value < other.value;
            take_left = is_better || (one.value == other.value && one.index < other.index);
        }
        array_of<Item>(out)[i].item.value = take_left ? one.value : other.value;
        array_of<Item>(out)[i].item.index = take_left ? one.index : other.index;
    }
}

template <Operation Op, std::size_t Size>
void choose_side(const void* left, const void* right, void* out, Count count)
{
    const void* side = Op == Operation::replace ? left : right;
    if (side != out && count != 0) {
        std::memcpy(out, side, count * Size);
    }
}

template <std::size_t Size>
Kernel for_opaque(Operation operation)
{
    if (operation == Operation::replace) {
        return choose_side<Operation::replace, Size>;
    }
    return operation == Operation::no_op ? choose_side<Operation::no_op, Size> : nullptr;
}

template <class Set, class T>
Kernel for_bits(Operation operation)
{
    switch (operation) {
    case Operation::bitwise_and:
        return Set::template kernel<Operation::bitwise_and, T>;
    case Operation::bitwise_or:
        return Set::template kernel<Operation::bitwise_or, T>;
    case Operation::bitwise_xor:
        return Set::template kernel<Operation::bitwise_xor, T>;
    default:
        return for_opaque<sizeof(T)>(operation);
    }
}

template <class Set, class T>
Kernel for_logical(Operation operation)
{
    switch (operation) {
    case Operation::logical_and:
        return Set::template kernel<Operation::logical_and, T>;
    case Operation::logical_or:
        return Set::template kernel<Operation::logical_or, T>;
    case Operation::logical_xor:
        return Set::template kernel<Operation::logical_xor, T>;
    default:
        return for_opaque<sizeof(T)>(operation);
    }
}

// Integers are added and multiplied as the unsigned type `Wrapping`, so that overflow is defined.
template <class Set, class T, class Wrapping = T>
Kernel for_number(Operation operation)
{
    switch (operation) {
    case Operation::max:
        return Set::template kernel<Operation::max, T>;
    case Operation::min:
        return Set::template kernel<Operation::min, T>;
    case Operation::sum:
        return Set::template kernel<Operation::sum, Wrapping>;
    case Operation::product:
        return Set::template kernel<Operation::product, Wrapping>;
    default:
        return for_opaque<sizeof(T)>(operation);
    }
}

template <class Set, class T, class Unsigned = std::make_unsigned_t<T>>
Kernel for_integer(Operation operation)
{
    if (operation <= Operation::product) {
        return for_number<Set, T, Unsigned>(operation);
    }
    return operation <= Operation::logical_xor ? for_logical<Set, Unsigned>(operation)
                                               : for_bits<Set, Unsigned>(operation);
}

template <class Set, class T>
Kernel for_complex(Operation operation)
{
    if (operation == Operation::sum) {
        return Set::template kernel<Operation::sum, T, 2>;
    }
    return operation == Operation::product ? multiply_complex<T> : for_opaque<2 * sizeof(T)>(operation);
}

template <class Value, class Index>
Kernel for_pair(Operation operation)
{
    switch (operation) {
    case Operation::max_location:
        return choose_pairs<Operation::max_location, Value, Index>;
    case Operation::min_location:
        return choose_pairs<Operation::min_location, Value, Index>;
    case Operation::replace:
        return choose_pairs<Operation::replace, Value, Index>;
    case Operation::no_op:
        return choose_pairs<Operation::no_op, Value, Index>;
    default:
        return nullptr;
    }
}

Kernel for_scalar_only(Operation operation, Element element)
{
    switch (element) {
    case Element::wide_character:
        return for_opaque<sizeof(wchar_t)>(operation);
    case Element::int128:
        return for_integer<Portable, Int128, Uint128>(operation);
    case Element::logical128:
        return for_logical<Portable, Uint128>(operation);
    case Element::float16:
        return for_number<Portable, Float16>(operation);
    case Element::bfloat16:
        return for_number<Portable, Bfloat16>(operation);
    case Element::long_double:
        return for_number<Portable, long double>(operation);
    case Element::float128:
        return for_number<Portable, Float128>(operation);
    case Element::complex_float16:
        return for_complex<Portable, Float16>(operation);
    case Element::complex_long_double:
        return for_complex<Portable, long double>(operation);
    case Element::complex_float128:
        return for_complex<Portable, Float128>(operation);
    case Element::short_int:
        return for_pair<short, int>(operation);
    case Element::int_int:
        return for_pair<int, int>(operation);
    case Element::long_int:
        return for_pair<long, int>(operation);
    case Element::float_int:
        return for_pair<float, int>(operation);
    case Element::double_int:
        return for_pair<double, int>(operation);
    case Element::long_double_int:
        return for_pair<long double, int>(operation);
    case Element::float_float:
        return for_pair<float, float>(operation);
    case Element::double_double:
        return for_pair<double, double>(operation);
    default:
        return nullptr;
    }
}

template <class Set>
Kernel find_in(Operation operation, Element element)
{
    static_assert(sizeof(long) == sizeof(std::int64_t));
    using Char = std::conditional_t<std::is_signed_v<char>, std::int8_t, std::uint8_t>;

    switch (element) {
    case Element::byte:
        return for_bits<Set, std::uint8_t>(operation);
    case Element::character: // beyond the standard, but programs written for MPICH rely on it
        return for_integer<Set, Char>(operation);
    case Element::int8:
        return for_integer<Set, std::int8_t>(operation);
    case Element::int16:
        return for_integer<Set, std::int16_t>(operation);
    case Element::int32:
        return for_integer<Set, std::int32_t>(operation);
    case Element::int64:
    case Element::c_long:
        return for_integer<Set, std::int64_t>(operation);
    case Element::uint8:
        return for_integer<Set, std::uint8_t>(operation);
    case Element::uint16:
        return for_integer<Set, std::uint16_t>(operation);
    case Element::uint32:
        return for_integer<Set, std::uint32_t>(operation);
    case Element::uint64:
    case Element::c_unsigned_long:
        return for_integer<Set, std::uint64_t>(operation);
    case Element::logical8:
        return for_logical<Set, std::uint8_t>(operation);
    case Element::logical16:
        return for_logical<Set, std::uint16_t>(operation);
    case Element::logical32:
        return for_logical<Set, std::uint32_t>(operation);
    case Element::logical64:
        return for_logical<Set, std::uint64_t>(operation);
    case Element::float32:
        return for_number<Set, float>(operation);
    case Element::float64:
        return for_number<Set, double>(operation);
    case Element::complex_float32:
        return for_complex<Set, float>(operation);
    case Element::complex_float64:
        return for_complex<Set, double>(operation);
    default:
        return for_scalar_only(operation, element);
    }
}

} // namespace

Kernel choose_kernel(Operation operation, Element element)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        return find_in<Avx2>(operation, element);
    }
#endif
    return find_portable_kernel(operation, element);
}

Kernel find_portable_kernel(Operation operation, Element element)
{
    return find_in<Portable>(operation, element);
}

} // namespace moor::datatype

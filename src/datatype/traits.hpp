// The size, alignment and components of each kind of element.
#pragma once

#include "datatype/element.hpp"
#include "util/ids.hpp"

#include <cfloat>

namespace moor::datatype {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

#if LDBL_MANT_DIG == 113
using Float128 = long double;
#else
using Float128 = __float128;
#endif

struct Traits {
    Bytes size = 0; // without a pair's padding
    Bytes alignment = 1;
    Bytes external_size = 0; // in external32

    // The two halves of a complex number or a pair.
    Element first = Element::mixed;
    Element second = Element::mixed;

    constexpr bool has_halves() const { return first != Element::mixed; }
};

constexpr bool is_pair(Element element)
{
    return element >= Element::short_int && element < Element::mixed;
}

constexpr Traits traits_of(Element element)
{
    using enum Element;
    const auto both = [](Element first, Element second) {
        const Traits one = traits_of(first);
        const Traits other = traits_of(second);
        return Traits{one.size + other.size,
                      one.alignment > other.alignment ? one.alignment : other.alignment,
                      one.external_size + other.external_size, first, second};
    };

    switch (element) {
    case byte:
    case character:
    case int8:
    case uint8:
    case logical8:
        return {1, 1, 1};
    case int16:
    case uint16:
    case logical16:
    case float16:
    case bfloat16:
        return {2, 2, 2};
    case int32:
    case uint32:
    case logical32:
    case float32:
        return {4, 4, 4};
    case int64:
    case uint64:
    case logical64:
    case float64:
        return {8, 8, 8};
    case int128:
    case logical128:
    case float128:
        return {16, 16, 16};
    case wide_character:
        return {sizeof(wchar_t), alignof(wchar_t), 2};
    case c_long:
    case c_unsigned_long:
        return {sizeof(long), alignof(long), 4};
    case long_double:
        return {sizeof(long double), alignof(long double), 16};
    case complex_float16:
        return both(float16, float16);
    case complex_float32:
    case float_float:
        return both(float32, float32);
    case complex_float64:
    case double_double:
        return both(float64, float64);
    case complex_long_double:
        return both(long_double, long_double);
    case complex_float128:
        return both(float128, float128);
    case short_int:
        return both(int16, int32);
    case int_int:
        return both(int32, int32);
    case long_int:
        return both(c_long, int32);
    case float_int:
        return both(float32, int32);
    case double_int:
        return both(float64, int32);
    case long_double_int:
        return both(long_double, int32);
    case mixed:
        break;
    }
    return {};
}

} // namespace moor::datatype

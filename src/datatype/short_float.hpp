// The two 16-bit floating-point formats. Arithmetic on them is done in float, and rounded to nearest even.
#pragma once

#include <bit>
#include <cstdint>

namespace moor::datatype {

// IEEE binary16: 5 bits of exponent and 10 of fraction.
struct Float16 {
    std::uint16_t bits;

    float widen() const
    {
        const std::uint32_t sign = (bits & 0x8000U) << 16;
        const std::uint32_t rest = bits & 0x7fffU;
        if (rest >= 0x7c00) {
            return std::bit_cast<float>(sign | 0x7f800000U | rest << 13);
        }
        if (rest < 0x400) {
            return std::bit_cast<float>(sign |
                                        std::bit_cast<std::uint32_t>(static_cast<float>(rest) * 0x1p-24F));
        }
        return std::bit_cast<float>(sign | ((rest << 13) + bias_difference));
    }

    static Float16 narrow(float value)
    {
        const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000U;
        const std::uint32_t rest = std::bit_cast<std::uint32_t>(value) & 0x7fffffffU;
        const auto magnitude = std::bit_cast<float>(rest);

        std::uint32_t result = 0x7e00; // NaN
        if (magnitude < 0x1p-14F) {
            // Next to 0.5 a float's last place is 2^-24, so the addition rounds to a subnormal's precision.
            result = std::bit_cast<std::uint32_t>(magnitude + 0.5F) & 0x7ffU;
        } else if (magnitude < 0x1p16F) {
            result = (rest - bias_difference + 0xfff + (rest >> 13 & 1)) >> 13;
        } else if (magnitude >= 0x1p16F) {
            result = 0x7c00;
        }
        return {static_cast<std::uint16_t>(sign | result)};
    }

    static constexpr std::uint32_t bias_difference = (127 - 15) << 23;
};

// The upper half of a float.
struct Bfloat16 {
    std::uint16_t bits;

    float widen() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16); }

    // A NaN that comes from arithmetic on widened values has no low bits, so rounding leaves it alone.
    static Bfloat16 narrow(float value)
    {
        const auto wide = std::bit_cast<std::uint32_t>(value);
        return {static_cast<std::uint16_t>((wide + 0x7fff + (wide >> 16 & 1)) >> 16)};
    }
};

} // namespace moor::datatype

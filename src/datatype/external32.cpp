#include "datatype/external32.hpp"

#include "datatype/signature.hpp"
#include "datatype/traits.hpp"

#include <algorithm>
#include <bit>

namespace moor::datatype {
namespace {

void swap_to_big_endian(std::byte* to, const void* from, Bytes size)
{
    const auto* bytes = static_cast<const std::byte*>(from);
    if constexpr (std::endian::native == std::endian::little) {
        std::reverse_copy(bytes, bytes + size, to);
    } else {
        std::copy_n(bytes, size, to);
    }
}

// Converts a value through another type. The swap is its own inverse, so it serves both ways.
template <class Native, class External>
void convert_as(bool outwards, std::byte* native, std::byte* external)
{
    if (outwards) {
        Native value;
        std::memcpy(&value, native, sizeof value);
        const auto converted = static_cast<External>(value);
        swap_to_big_endian(external, &converted, sizeof converted);
    } else {
        External value;
        swap_to_big_endian(reinterpret_cast<std::byte*>(&value), external, sizeof value);
        const auto converted = static_cast<Native>(value);
        std::memcpy(native, &converted, sizeof converted);
    }
}

// Goes through the user's packed stream and the external one side by side.
class Converter {
public:
    Converter(bool outwards, const Buffer& buffer, Bytes offset, std::byte* external)
        : outwards_(outwards), buffer_(buffer), offset_(offset), external_(external)
    {
    }

    void convert(const Stretch& stretch)
    {
        if (!stretch.signature) {
            convert_elements(stretch.element, stretch.size);
            return;
        }
        for (Bytes done = 0; done < stretch.size; done += stretch.signature->size) {
            for (const Stretch& part : stretch.signature->stretches) {
                convert(part);
            }
        }
    }

private:
    void convert_elements(Element element, Bytes size)
    {
        const Traits traits = traits_of(element);
        const Traits first = traits_of(traits.first);
        const Traits second = traits_of(traits.second);

        while (size != 0) {
            const Bytes part =
                std::min(size, static_cast<Bytes>(sizeof staging_) / traits.size * traits.size);
            if (outwards_) {
                pack(buffer_, offset_, staging_, part);
            }
            for (std::byte* value = staging_; value != staging_ + part; value += traits.size) {
                if (traits.has_halves()) {
                    convert_value(traits.first, first, value);
                    convert_value(traits.second, second, value + first.size);
                } else {
                    convert_value(element, traits, value);
                }
            }
            if (!outwards_) {
                unpack(buffer_, offset_, staging_, part);
            }
            offset_ += part;
            size -= part;
        }
    }

    void convert_value(Element element, const Traits& traits, std::byte* native)
    {
        if (element == Element::c_long) {
            convert_as<long, std::int32_t>(outwards_, native, external_);
        } else if (element == Element::c_unsigned_long) {
            convert_as<unsigned long, std::uint32_t>(outwards_, native, external_);
        } else if (element == Element::wide_character) {
            convert_as<std::make_unsigned_t<wchar_t>, std::uint16_t>(outwards_, native, external_);
        } else if (element == Element::long_double) {
            convert_as<long double, Float128>(outwards_, native, external_);
        } else if (outwards_) {
            swap_to_big_endian(external_, native, traits.size);
        } else {
            swap_to_big_endian(native, external_, traits.size);
        }
        external_ += traits.external_size;
    }

    bool outwards_;
    Buffer buffer_;
    Bytes offset_;
    std::byte* external_;
    std::byte staging_[4 * KiB];
};

} // namespace

void pack_external(const void* origin, Count count, const Layout& layout, std::byte* to)
{
    convert_external(true, layout.buffer(origin, count), layout, 0, count * layout.size(), to);
}

void unpack_external(void* origin, Count count, const Layout& layout, const std::byte* from)
{
    convert_external(false, layout.buffer(origin, count), layout, 0, count * layout.size(),
                     const_cast<std::byte*>(from));
}

Period external_period(const Layout& layout)
{
    if (const Signature* signature = layout.description().signature) {
        return {signature->size, signature->external_size};
    }
    const Traits traits = traits_of(layout.element());
    return {traits.size, traits.external_size};
}

void convert_external(bool outwards, const Buffer& items, const Layout& layout, Bytes offset, Bytes size,
                      std::byte* external)
{
    Converter(outwards, items, offset, external).convert(stretch_of(layout, size));
}

} // namespace moor::datatype

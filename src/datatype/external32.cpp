#include "datatype/external32.hpp"

#include "datatype/signature.hpp"
#include "datatype/traits.hpp"

#include <algorithm>
#include <bit>
#include <memory>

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

// Converts a value that has another type in external32. A byte swap is its own inverse, so it serves both
// directions.
template <class Native, class External>
void convert_as(bool is_packing, std::byte* native, std::byte* external)
{
    if (is_packing) {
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

// Advances through the user's packed stream and the external32 stream together.
class Converter {
public:
    Converter(bool is_packing, const Buffer& buffer, Bytes offset, std::byte* external)
        : is_packing_(is_packing), buffer_(buffer), offset_(offset), external_(external)
    {
    }

    void convert(const SignatureRun& run)
    {
        if (!run.signature) {
            convert_elements(run.element, run.size);
            return;
        }
        for (Bytes done = 0; done < run.size; done += run.signature->size) {
            for (const SignatureRun& part : run.signature->runs) {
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
            if (is_packing_) {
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
            if (!is_packing_) {
                unpack(buffer_, offset_, staging_, part);
            }
            offset_ += part;
            size -= part;
        }
    }

    void convert_value(Element element, const Traits& traits, std::byte* native)
    {
        if (element == Element::c_long) {
            convert_as<long, std::int32_t>(is_packing_, native, external_);
        } else if (element == Element::c_unsigned_long) {
            convert_as<unsigned long, std::uint32_t>(is_packing_, native, external_);
        } else if (element == Element::wide_character) {
            convert_as<std::make_unsigned_t<wchar_t>, std::uint16_t>(is_packing_, native, external_);
        } else if (element == Element::long_double) {
            convert_as<long double, Float128>(is_packing_, native, external_);
        } else if (is_packing_) {
            swap_to_big_endian(external_, native, traits.size);
        } else {
            swap_to_big_endian(native, external_, traits.size);
        }
        external_ += traits.external_size;
    }

    bool is_packing_;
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

void convert_external(bool is_packing, const Buffer& items, const Layout& layout, Bytes offset, Bytes size,
                      std::byte* external)
{
    const SignatureRun signature = signature_run_of(layout, size);
    if (!has_device_memory(items)) {
        Converter(is_packing, items, offset, external).convert(signature);
        return;
    }

    // The converter would wait for the device once for each field.
    const auto packed = std::make_unique_for_overwrite<std::byte[]>(size);
    if (is_packing) {
        pack(items, offset, packed.get(), size);
    }
    Converter(is_packing, plain_bytes(packed.get(), size), 0, external).convert(signature);
    if (!is_packing) {
        unpack(items, offset, packed.get(), size);
    }
}

} // namespace moor::datatype

#include "datatype/signature.hpp"

#include "datatype/traits.hpp"

namespace moor::datatype {
namespace {

// A length of the stream, in bytes, in elements and in external32 bytes.
struct Length {
    Bytes size = 0;
    Count elements = 0;
    Bytes external_size = 0;

    Length times(Count count) const { return {size * count, elements * count, external_size * count}; }

    void add(const Length& other)
    {
        size += other.size;
        elements += other.elements;
        external_size += other.external_size;
    }
};

Length length_of(Element element)
{
    const Traits traits = traits_of(element);
    return {traits.size, is_pair(element) ? 2 : 1, traits.external_size};
}

Length period_of(const SignatureRun& run)
{
    const Signature* signature = run.signature.get();
    return signature != nullptr ? Length{signature->size, signature->elements, signature->external_size}
                                : length_of(run.element);
}

Length length_of(const SignatureRun& run)
{
    const Length period = period_of(run);
    return run.size == 0 ? Length{} : period.times(run.size / period.size);
}

// The longest prefix of a stream that has only whole basic elements, and measures at most `limit` in `unit`.
Length longest_prefix(const SignatureRun& stream, std::int64_t Length::*unit, std::int64_t limit)
{
    Length prefix;
    for (const SignatureRun* run = &stream;;) {
        const Length period = period_of(*run);
        prefix.add(period.times((limit - prefix.*unit) / period.*unit));
        if (prefix.*unit == limit) {
            return prefix;
        }

        if (!run->signature) {
            if (is_pair(run->element)) {
                const Length value = length_of(traits_of(run->element).first);
                prefix.add(value.*unit <= limit - prefix.*unit ? value : Length{});
            }
            return prefix;
        }

        run = run->signature->runs.data();
        for (; length_of(*run).*unit <= limit - prefix.*unit; run++) {
            prefix.add(length_of(*run));
        }
    }
}

} // namespace

Signature::Signature(std::vector<SignatureRun> parts) : runs(std::move(parts))
{
    Length total;
    for (const SignatureRun& run : runs) {
        total.add(length_of(run));
    }
    size = total.size;
    elements = total.elements;
    external_size = total.external_size;
}

std::optional<Count> count_elements(const Layout& layout, Bytes size)
{
    if (layout.size() == 0) {
        return size == 0 ? std::optional<Count>(0) : std::nullopt;
    }
    const Length prefix = longest_prefix(signature_run_of(layout, size), &Length::size, size);
    return prefix.size == size ? std::optional(prefix.elements) : std::nullopt;
}

std::optional<Bytes> size_of_elements(const Layout& layout, Count elements)
{
    if (layout.size() == 0) {
        return elements == 0 ? std::optional<Bytes>(0) : std::nullopt;
    }
    const SignatureRun stream = signature_run_of(layout, 0);
    const Length period = period_of(stream);
    if (elements / period.elements >= INT64_MAX / period.size) {
        return std::nullopt;
    }
    return longest_prefix(stream, &Length::elements, elements).size;
}

Bytes external_size(const Layout& layout)
{
    return length_of(signature_run_of(layout, layout.size())).external_size;
}

} // namespace moor::datatype

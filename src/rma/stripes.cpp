#include "rma/stripes.hpp"

#include "base/copy.hpp"
#include "datatype/walk.hpp"

namespace moor::rma {

void cut_stripes(std::vector<Stripe>& stripes, const datatype::Layout& layout, Bytes origin, Bytes first,
                 Bytes size)
{
    stripes.clear();
    datatype::for_each_run(layout, first, size, [&](const datatype::Span& run) {
        const Bytes offset = origin + run.offset;
        Stripe* last = stripes.empty() ? nullptr : &stripes.back();
        if (last == nullptr || last->size != run.size ||
            (last->count > 1 && last->run(last->count) != offset)) {
            stripes.push_back({offset, run.size});
        } else if (last->count++ == 1) {
            last->stride = offset - last->offset;
        }
    });
}

void gather_stripes(std::span<const Stripe> stripes, const std::byte* base, std::byte* packed)
{
    for (const Stripe& stripe : stripes) {
        for (Count index = 0; index < stripe.count; index++, packed += stripe.size) {
            copy_bytes(packed, datatype::displace(base, stripe.run(index)), stripe.size);
        }
    }
}

void scatter_stripes(std::span<const Stripe> stripes, std::byte* base, const std::byte* packed)
{
    for (const Stripe& stripe : stripes) {
        for (Count index = 0; index < stripe.count; index++, packed += stripe.size) {
            copy_bytes(datatype::displace(base, stripe.run(index)), packed, stripe.size);
        }
    }
}

} // namespace moor::rma

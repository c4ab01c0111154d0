#include "datatype/strided_runs.hpp"

#include "datatype/construct.hpp"
#include "datatype/walk.hpp"
#include "util/copy.hpp"

namespace moor::datatype {
namespace {

class StripeCutter : public Walker<StripeCutter> {
public:
    explicit StripeCutter(std::vector<StridedRun>& stripes) : stripes_(stripes) {}

    void run(Bytes position, Bytes size) { add({position, size}); }

    void strided_blocks(const Shape& shape, Bytes position, Count count)
    {
        if (shape.child == nullptr) {
            add({position, shape.block_size, count, shape.stride});
        } else {
            Walker::strided_blocks(shape, position, count);
        }
    }

private:
    void add(const StridedRun& next)
    {
        if (stripes_.empty() || !extend(stripes_.back(), next)) {
            stripes_.push_back(next);
        }
    }

    static bool extend(StridedRun& last, const StridedRun& next)
    {
        if (last.count == 1 && next.count == 1 && last.offset + last.size == next.offset) {
            last.size += next.size;
            return true;
        }
        const Bytes step = next.offset - last.run(last.count - 1);
        if (last.size != next.size || (last.count > 1 && last.stride != step) ||
            (next.count > 1 && next.stride != step)) {
            return false;
        }
        last.stride = step;
        last.count += next.count;
        return true;
    }

    std::vector<StridedRun>& stripes_;
};

} // namespace

void cut_stripes(std::vector<StridedRun>& stripes, const Layout& layout, Bytes origin, Bytes first,
                 Bytes size)
{
    stripes.clear();
    StripeCutter(stripes).walk(layout, origin, first, size);
}

Ref<const Layout> join_stripes(std::span<const StridedRun> stripes)
{
    const Layout& byte = layout_of(Element::byte);
    std::vector<Ref<const Layout>> parts;
    LayoutBuilder composer;
    for (const StridedRun& stripe : stripes) {
        if (stripe.count == 1) {
            composer.add(byte, stripe.size, stripe.offset);
        } else {
            parts.push_back(strided(byte, stripe.count, stripe.size, stripe.stride));
            composer.add(*parts.back(), 1, stripe.offset);
        }
    }
    return composer.finish();
}

void gather_stripes(std::span<const StridedRun> stripes, const std::byte* base, std::byte* packed)
{
    for (const StridedRun& stripe : stripes) {
        for (Count index = 0; index < stripe.count; index++, packed += stripe.size) {
            copy_bytes(packed, displace(base, stripe.run(index)), stripe.size);
        }
    }
}

void scatter_stripes(std::span<const StridedRun> stripes, std::byte* base, const std::byte* packed)
{
    for (const StridedRun& stripe : stripes) {
        for (Count index = 0; index < stripe.count; index++, packed += stripe.size) {
            copy_bytes(displace(base, stripe.run(index)), packed, stripe.size);
        }
    }
}

} // namespace moor::datatype

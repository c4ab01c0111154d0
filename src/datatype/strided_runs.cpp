#include "datatype/strided_runs.hpp"

#include "datatype/construct.hpp"
#include "datatype/walk.hpp"
#include "memory/location.hpp"
#include "util/copy.hpp"

namespace moor::datatype {
namespace {

class Flattener : public Walker<Flattener> {
public:
    explicit Flattener(std::vector<StridedRun>& runs) : runs_(runs) {}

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
        if (runs_.empty() || !extend(runs_.back(), next)) {
            runs_.push_back(next);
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

    std::vector<StridedRun>& runs_;
};

// Without a base, each run may be in another allocation.
bool reach_a_device(std::span<const StridedRun> runs, const std::byte* base)
{
    const auto is_on_device = [](const StridedRun& entry) {
        Count index = 0;
        while (index < entry.count && !memory::is_on_device(displace(nullptr, entry.run(index)))) {
            index++;
        }
        return index < entry.count;
    };
    return memory::may_have_driver() &&
           (base != nullptr ? memory::is_on_device(base) : std::ranges::any_of(runs, is_on_device));
}

} // namespace

void flatten(std::vector<StridedRun>& runs, const Layout& layout, Bytes origin, Bytes first, Bytes size)
{
    runs.clear();
    Flattener(runs).walk(layout, origin, first, size);
}

Ref<const Layout> layout_from_runs(std::span<const StridedRun> runs)
{
    const Layout& byte = layout_of(Element::byte);
    std::vector<Ref<const Layout>> parts;
    LayoutBuilder builder;
    for (const StridedRun& entry : runs) {
        if (entry.count == 1) {
            builder.add(byte, entry.size, entry.offset);
        } else {
            parts.push_back(strided(byte, entry.count, entry.size, entry.stride));
            builder.add(*parts.back(), 1, entry.offset);
        }
    }
    return builder.finish();
}

void gather_runs(std::span<const StridedRun> runs, const std::byte* base, std::byte* packed)
{
    if (reach_a_device(runs, base)) [[unlikely]] {
        const Ref<const Layout> layout = layout_from_runs(runs);
        pack(layout->buffer(base, 1), 0, packed, layout->size());
        return;
    }
    for (const StridedRun& entry : runs) {
        for (Count index = 0; index < entry.count; index++, packed += entry.size) {
            copy_bytes(packed, displace(base, entry.run(index)), entry.size);
        }
    }
}

void scatter_runs(std::span<const StridedRun> runs, std::byte* base, const std::byte* packed)
{
    if (reach_a_device(runs, base)) [[unlikely]] {
        const Ref<const Layout> layout = layout_from_runs(runs);
        unpack(layout->buffer(base, 1), 0, packed, layout->size());
        return;
    }
    for (const StridedRun& entry : runs) {
        for (Count index = 0; index < entry.count; index++, packed += entry.size) {
            copy_bytes(displace(base, entry.run(index)), packed, entry.size);
        }
    }
}

} // namespace moor::datatype

#include "mpi/abi/mpich/section_copy.hpp"

#include "datatype/construct.hpp"
#include "engine/lock.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

#include <optional>

void MPII_Section_copy(const MPII_Section* section, void* copy, MPII_Section_direction direction,
                       bool is_in_hook)
{
    using namespace moor;
    std::optional<engine::Guard> guard;
    if (!is_in_hook) {
        guard.emplace();
    }
    try {
        Ref<const datatype::Layout> layout =
            datatype::contiguous(layout_of(datatype::Element::byte), section->run);
        for (const MPII_Section_level& level : std::span(section->levels, section->level_count)) {
            layout = datatype::strided(*layout, level.count, 1, level.stride);
        }
        const datatype::Buffer data = layout->buffer(section->first, 1);
        if (direction == MPII_SECTION_GATHER) {
            datatype::pack(data, 0, static_cast<std::byte*>(copy), data.size);
        } else {
            datatype::unpack(data, 0, static_cast<const std::byte*>(copy), data.size);
        }
    } catch (const Error& error) {
        report(fmt::format("cannot copy an array section: {}", error.what()));
        std::abort();
    }
}

#include "link/rma_setting.hpp"

#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/settings.hpp"

namespace moor::link {

std::optional<RmaSupport> read_min_rma_support()
{
    const std::string value = settings::text(settings::provider_rma);
    if (lowercase(value) == "auto") {
        return RmaSupport::hardware;
    }
    const std::optional<bool> is_on = parse_flag(value);
    if (!is_on) {
        fail("{}={} is none of auto, on and off", settings::provider_rma.name, value);
    }
    return *is_on ? std::optional(RmaSupport::software) : std::nullopt;
}

} // namespace moor::link

#include "link/ofi/provider_variables.hpp"

#include "util/safe_setenv.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace moor::link::ofi {
namespace {

using ValueKind = plan::ProposedVariable::Value;

// libfabric's default. An all-to-all registers a block in each direction for every peer, and a program may
// alternate between two pairs of buffers.
constexpr int default_cache_entries = 1024;
constexpr int cache_entries_for_peer = 4;

// psm3 takes its queue key from the first 31 bits.
std::string user_uuid()
{
    return fmt::format("{:08x}-4d6f-6f72-4d50-490000000000", getuid() ^ 0x4d000000U);
}

// "1" for "hfi1_1:2". Empty if the name has no unit.
std::string_view unit_of(std::string_view device)
{
    const std::string_view name = device.substr(0, device.find(':'));
    const std::size_t underscore = name.rfind('_');
    return underscore != std::string_view::npos ? name.substr(underscore + 1) : std::string_view();
}

void replace_proposal(const char* name, std::string_view value)
{
    const char* old_value = std::getenv(name);
    if (old_value != nullptr && is_private_default(fmt::format("{}={}", name, old_value))) {
        unset_own_variable(name);
    }
    if (!value.empty()) {
        set_private_default(name, value);
    }
}

} // namespace

void propose_load_variables(int peers)
{
    set_private_default("FI_MR_CACHE_MAX_COUNT",
                        std::to_string(default_cache_entries + std::int64_t{cache_entries_for_peer} * peers));
    for (const plan::Provider& provider : plan::provider_table()) {
        for (const plan::ProposedVariable& variable : provider.proposed_variables) {
            if (variable.value == ValueKind::text) {
                set_private_default(variable.name, variable.text);
            } else if (variable.value == ValueKind::user_uuid && std::getenv(variable.name) == nullptr) {
                set_own_variable(variable.name,
                                 user_uuid()); // not private, so that connecting jobs compare it
            }
        }
    }
}

void propose_rail_variables(const plan::Provider& provider, const plan::Rail& rail)
{
    for (const plan::ProposedVariable& variable : provider.proposed_variables) {
        if (variable.value == ValueKind::device) {
            replace_proposal(variable.name, rail.device.empty() ? rail.interface : rail.device);
        } else if (variable.value == ValueKind::unit) {
            replace_proposal(variable.name, unit_of(rail.device));
        }
    }
}

} // namespace moor::link::ofi

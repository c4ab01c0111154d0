#include "plan/shared_settings.hpp"

#include "util/parse_values.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::plan {
namespace {

struct FabricVariable {
    const char* name;
    std::string_view provider; // a substring of the names of the stacks that read it
    settings::Type type = settings::Type::flag;
    const char* default_value = ""; // the default; empty if it depends on libfabric's release
};

// These change a provider's wire protocol. If two ranks differ, the provider either does not notice or
// refuses the connection without a message.
constexpr FabricVariable fabric_variables[] = {
    {"FI_OFI_RXM_BUFFER_SIZE", "ofi_rxm", settings::Type::integer, "16384"},
    {"FI_OFI_RXM_EAGER_LIMIT", "tcp;ofi_rxm", settings::Type::integer},
    {"FI_OFI_RXM_EAGER_LIMIT", "net;ofi_rxm", settings::Type::integer},
    {"FI_OFI_RXM_ENABLE_DIRECT_SEND", "ofi_rxm"},
    {"FI_OFI_RXM_ENABLE_DYN_RBUF", "ofi_rxm"},
    {"FI_OFI_RXM_ENABLE_PASSTHRU", "ofi_rxm"},
    {"FI_OFI_RXM_USE_RNDV_WRITE", "ofi_rxm"},
    {"FI_VERBS_PREFER_XRC", "verbs"},
    {"FI_CXI_OPTIMIZED_MRS", "cxi"},
};

std::string normalized(std::string_view text, settings::Type type)
{
    const std::string_view value = unquote(text);
    if (const std::optional<bool> flag = parse_flag(value); flag && type == settings::Type::flag) {
        return *flag ? "on" : "off";
    }
    return std::string(value);
}

// Empty if it is unset.
std::string_view value_in(const Variables& variables, std::string_view name)
{
    for (const std::string_view entry : variables) {
        if (entry.starts_with(name) && entry.substr(name.size()).starts_with('=')) {
            return entry.substr(name.size() + 1);
        }
    }
    return {};
}

void add_unless_default(Variables& values, const Variables& environment, const auto& setting)
{
    const std::string value = normalized(value_in(environment, setting.name), setting.type);
    if (!value.empty() && value != normalized(setting.default_value, setting.type)) {
        values.push_back(fmt::format("{}={}", setting.name, value));
    }
}

// Describes the first variable that `one` sets and `other` does not set to the same value.
std::optional<std::string> find_unmatched(const SharedSettings& one, const SharedSettings& other)
{
    for (const std::string& entry : one.values) {
        if (std::ranges::find(other.values, entry) == other.values.end()) {
            const std::string name = entry.substr(0, entry.find('='));
            const std::string_view theirs = value_in(other.values, name);
            return fmt::format("{} is {} for rank {} on {}, but {} for rank {} on {}\n"
                               "  try: the same value for all ranks",
                               name, value_in(one.values, name), one.rank, one.node_name,
                               theirs.empty() ? "not" : theirs, other.rank, other.node_name);
        }
    }
    return std::nullopt;
}

} // namespace

Variables shared_moor_settings(const Variables& environment, settings::Scope scope)
{
    Variables values;
    for (const settings::Setting* setting : settings::all()) {
        if (setting->scope >= scope) {
            add_unless_default(values, environment, *setting);
        }
    }
    return values;
}

Variables shared_fabric_settings(const Variables& environment, std::optional<std::string_view> provider)
{
    Variables values;
    for (const FabricVariable& known : fabric_variables) {
        if (!provider || provider->find(known.provider) != std::string_view::npos) {
            add_unless_default(values, environment, known);
        }
    }
    return values;
}

std::optional<std::string> find_difference(const SharedSettings& one, const SharedSettings& other)
{
    const std::optional<std::string> difference = find_unmatched(one, other);
    return difference ? difference : find_unmatched(other, one);
}

} // namespace moor::plan

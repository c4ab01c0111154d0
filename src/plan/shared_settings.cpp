#include "plan/shared_settings.hpp"

#include "plan/providers.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::plan {
namespace {

std::string normalized(std::string_view text, bool is_flag)
{
    const std::string_view value = unquote(text);
    if (const std::optional<bool> flag = parse_flag(value); flag && is_flag) {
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

void add_unless_default(Variables& values, const Variables& environment, const WireVariable& setting)
{
    const std::string value = normalized(value_in(environment, setting.name), setting.is_flag);
    if (!value.empty() && value != normalized(setting.default_value, setting.is_flag)) {
        add_once(values, fmt::format("{}={}", setting.name, value));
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
            add_unless_default(
                values, environment,
                {setting->name, setting->type == settings::Type::flag, setting->default_value});
        }
    }
    return values;
}

Variables shared_fabric_settings(const Variables& environment, std::optional<std::string_view> provider)
{
    Variables values;
    const Provider own_row = provider_of(provider.value_or(""));
    for (const Provider& row : provider ? std::span(&own_row, 1) : provider_table()) {
        for (const WireVariable& variable : row.wire_variables) {
            add_unless_default(values, environment, variable);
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

#include "util/settings.hpp"

#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/safe_setenv.hpp"
#include "util/unicode.hpp"

#include <cstdlib>

namespace moor::settings {
namespace {

constexpr const Setting* table[] = {
    &iface,
    &initial_errhandler,
    &memory_alloc_kinds,
    &provider,
    &explain,
    &ports,
    &fallback,
    &reproducible,
    &shm,
    &single_copy,
    &unexpected_limit,
    &late_report,
    &launch_timeout,
    &link_timeout,
    &stall_report,
    &syslog,
    &plugin,
    &connect_timeout,
    &name_folder,
    &provider_rma,
    &busy_wait,
    &async_progress,
    &gpu_direct,
};

} // namespace

std::span<const Setting* const> all()
{
    return table;
}

std::string text(const Setting& setting)
{
    const char* variable = std::getenv(setting.name);
    const std::string_view value = unquote(variable != nullptr ? variable : "");
    return std::string(value.empty() ? setting.default_value : value);
}

bool flag(const Setting& setting)
{
    const std::string value = text(setting);
    const auto parsed = parse_flag(value);
    if (!parsed) {
        fail("{}={} is neither on nor off\n  try: {}=on or {}=off", setting.name, value, setting.name,
             setting.name);
    }
    return *parsed;
}

std::int64_t integer(const Setting& setting)
{
    const std::string value = text(setting);
    const auto parsed = parse_integer(value);
    if (!parsed || *parsed < 0 || *parsed > INT32_MAX) {
        fail("{}={} is not a whole number from 0 to {}\n  try: {}={}, the default", setting.name, value,
             INT32_MAX, setting.name, setting.default_value);
    }
    return *parsed;
}

void set(const Setting& setting, std::string_view value)
{
    set_own_variable(setting.name, value);
}

} // namespace moor::settings

#include "plan/policy_table.hpp"

#include "plan/provider_fit.hpp"
#include "util/parse_values.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace moor::plan {
namespace {

// The core providers that answer to one of Intel MPI's names. One that lists the name earlier comes first.
std::string providers_called(const std::string& intel_name)
{
    std::multimap<std::ptrdiff_t, std::string> by_position;
    for (const Provider& row : provider_table()) {
        const std::vector<std::string> names = split(row.intel_names, ",");
        if (const auto found = std::ranges::find(names, intel_name); found != names.end()) {
            by_position.emplace(found - names.begin(), core_of(row.name));
        }
    }
    std::vector<std::string> cores;
    for (const auto& [position, core] : by_position) {
        add_once(cores, core);
    }
    return join(cores, ",");
}

std::string from_intel_provider(const std::string& value, const Policy&)
{
    const std::string providers = providers_called(lowercase(value));
    return providers.empty() || std::ranges::count(known_layers(), lowercase(value)) > 0 ? value : providers;
}

std::string from_intel_fabrics(const std::string& value, const Policy&)
{
    const std::string between_nodes = lowercase(trim(value.substr(value.find(':') + 1)));
    if (std::string providers = providers_called(between_nodes); !providers.empty()) {
        return providers;
    }
    if (between_nodes == "ofi") {
        return ""; // Moor uses libfabric anyway
    }
    throw IrrelevantSetting("it names no network");
}

std::string from_ucx_devices(const std::string& value, const Policy&)
{
    if (lowercase(value) == "all") {
        throw IrrelevantSetting("it rules nothing out");
    }
    return value;
}

std::string from_exclusions(const std::string& value, const Policy&)
{
    return "^" + value;
}

// libfabric treats FI_*_IFACE as a prefix of the name, and applies it to one provider only.
std::string from_libfabric_iface(const std::string& value, const Policy& policy, std::string_view variable)
{
    if (std::ranges::none_of(provider_table(), [&](const Provider& row) {
            return row.iface_variables.find(variable) != std::string_view::npos &&
                   (policy.providers.preference_only ||
                    match_policy(std::string(row.name), policy.providers, {}).verdict == Verdict::allowed);
        })) {
        throw IrrelevantSetting(
            fmt::format("it is for a provider that {} rules out", policy.providers.origin));
    }
    return value.back() >= '0' && value.back() <= '9' ? value : value + "*";
}

std::string from_tcp_iface(const std::string& value, const Policy& policy)
{
    return from_libfabric_iface(value, policy, "FI_TCP_IFACE");
}

std::string from_verbs_iface(const std::string& value, const Policy& policy)
{
    return from_libfabric_iface(value, policy, "FI_VERBS_IFACE");
}

std::string from_sockets_iface(const std::string& value, const Policy& policy)
{
    return from_libfabric_iface(value, policy, "FI_SOCKETS_IFACE");
}

std::string from_udp_iface(const std::string& value, const Policy& policy)
{
    return from_libfabric_iface(value, policy, "FI_UDP_IFACE");
}

std::string from_mpich_ports(const std::string& value, const Policy&)
{
    if (value == "0:0") {
        throw IrrelevantSetting("it allows any port");
    }
    return value;
}

// I_MPI_DEBUG is "LEVEL[,FLAGS]", and the level may have a sign in front.
std::string from_debug_level(const std::string& value, const Policy&)
{
    const std::vector<std::string> parts = split(value, ",+");
    const auto level = parts.empty() ? std::nullopt : parse_integer(parts[0]);
    return !level ? value : *level != 0 ? "on" : "off";
}

// The rows of one purpose are in order of precedence. Providers come first, since FI_*_IFACE depends on them.
constexpr PolicySetting table[] = {
    {SettingSource::option, "--moor-provider", SettingPurpose::providers},
    {SettingSource::setting, settings::provider.name, SettingPurpose::providers},
    {SettingSource::foreign, "FI_PROVIDER", SettingPurpose::providers},
    {SettingSource::foreign, "I_MPI_OFI_PROVIDER", SettingPurpose::providers, from_intel_provider},
    {SettingSource::foreign, "I_MPI_FABRICS", SettingPurpose::providers, from_intel_fabrics},
    {SettingSource::site, "provider", SettingPurpose::providers},
    {SettingSource::foreign, "FI_PROVIDER_PATH", SettingPurpose::provider_path},

    // Settings that name the interface for messages come before those that name the launcher's interface.
    {SettingSource::option, "--moor-iface", SettingPurpose::interfaces},
    {SettingSource::setting, settings::iface.name, SettingPurpose::interfaces},
    {SettingSource::foreign, "FI_VERBS_IFACE", SettingPurpose::interfaces, from_verbs_iface},
    {SettingSource::foreign, "UCX_NET_DEVICES", SettingPurpose::interfaces, from_ucx_devices},
    {SettingSource::foreign, "FI_TCP_IFACE", SettingPurpose::interfaces, from_tcp_iface},
    {SettingSource::foreign, "FI_NET_IFACE", SettingPurpose::interfaces, from_tcp_iface},
    {SettingSource::foreign, "FI_SOCKETS_IFACE", SettingPurpose::interfaces, from_sockets_iface},
    {SettingSource::foreign, "FI_UDP_IFACE", SettingPurpose::interfaces, from_udp_iface},
    {SettingSource::foreign, "OMPI_MCA_btl_tcp_if_include", SettingPurpose::interfaces},
    {SettingSource::foreign, "I_MPI_HYDRA_IFACE", SettingPurpose::interfaces},
    {SettingSource::foreign, "HYDRA_IFACE", SettingPurpose::interfaces},
    {SettingSource::foreign, "OMPI_MCA_btl_tcp_if_exclude", SettingPurpose::interfaces, from_exclusions},
    {SettingSource::site, "iface", SettingPurpose::interfaces},
    {SettingSource::site, "deny", SettingPurpose::deny},

    {SettingSource::setting, settings::ports.name, SettingPurpose::ports},
    {SettingSource::foreign, "I_MPI_PORT_RANGE", SettingPurpose::ports, from_mpich_ports},
    {SettingSource::foreign, "MPICH_PORT_RANGE", SettingPurpose::ports, from_mpich_ports},
    {SettingSource::foreign, "MPIEXEC_PORT_RANGE", SettingPurpose::ports, from_mpich_ports},
    {SettingSource::site, "ports", SettingPurpose::ports},

    {SettingSource::setting, settings::fallback.name, SettingPurpose::fallback},
    {SettingSource::site, "fallback", SettingPurpose::fallback},
    {SettingSource::site, "bind", SettingPurpose::bind},
    {SettingSource::setting, settings::shm.name, SettingPurpose::shm},

    {SettingSource::option, "--moor-explain", SettingPurpose::explain},
    {SettingSource::setting, settings::explain.name, SettingPurpose::explain},
    {SettingSource::foreign, "MPIR_CVAR_DEBUG_SUMMARY", SettingPurpose::explain, from_debug_level},
    {SettingSource::foreign, "I_MPI_DEBUG", SettingPurpose::explain, from_debug_level},
};

} // namespace

std::span<const PolicySetting> policy_table()
{
    return table;
}

} // namespace moor::plan

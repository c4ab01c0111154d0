#include "plan/policy_sources.hpp"

#include "util/parse_values.hpp"
#include "util/settings.hpp"
#include "util/spelling.hpp"
#include "util/strings.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::plan {
namespace {

// A variable with one of these prefixes that is not in the policy table is listed as ignored.
constexpr const char* foreign_prefixes[] = {"I_MPI_", "MPICH_", "MPIR_CVAR_", "MV2_", "OMPI_MCA_", "UCX_"};

// Launchers set these for Moor's own use.
constexpr const char* internal_prefixes[] = {"MOOR_RANK", "MOOR_LOCAL_", "MOOR_STEP_"};

// Values are often pasted from a web page or a mail, so typographic quotes and dashes are made plain.
// FI_PROVIDER_PATH is only trimmed, because libfabric reads it too.
std::string read_value(std::string_view name, std::string_view typed)
{
    return name == "FI_PROVIDER_PATH" ? std::string(trim(typed)) : plain_punctuation(unquote(typed));
}

void note_ignored(Policy& policy, const std::string& typed, const std::string& remark, bool warn)
{
    policy.notes.push_back({printable(typed), false, remark});
    if (warn) {
        policy.warnings.push_back(fmt::format("ignoring {}: {}", printable(typed), remark));
    }
}

void note_unknown(Policy& policy, const std::string& typed, const std::string& meant, bool warn)
{
    const std::string remark = meant.empty() ? "no such setting" : fmt::format("did you mean {}?", meant);
    note_ignored(policy, typed, remark, warn);
}

// Slurm splits the line at spaces, even within quotes, so "deny = eno1, eno2" arrives in four pieces.
std::vector<std::string> rejoin_site_arguments(const std::vector<std::string>& pieces)
{
    std::vector<std::string> whole;
    bool is_quoted = false;
    for (const std::string& raw : split(plain_punctuation(join(pieces, " ")), " ")) {
        const std::string piece = join(split(raw, "\"'"), "");
        const bool has_name = piece.find('=') != std::string::npos;
        const bool expects_more =
            !whole.empty() && (whole.back().ends_with(',') || whole.back().ends_with('='));
        if (!whole.empty() &&
            (piece.starts_with('=') || piece.starts_with(',') || (expects_more && !has_name))) {
            whole.back() += piece;
        } else if (!whole.empty() && is_quoted && !has_name && whole.back().find('=') != std::string::npos) {
            whole.back() += " " + piece;
        } else if (!piece.empty()) {
            whole.push_back(piece);
        }
        is_quoted ^= (raw.size() - piece.size()) % 2 != 0;
    }
    return whole;
}

} // namespace

SettingValues read_site_arguments(Policy& policy, const std::vector<std::string>& arguments)
{
    std::vector<std::string> site_names;
    for (const PolicySetting& known : policy_table()) {
        if (known.source == SettingSource::site) {
            site_names.emplace_back(known.name);
        }
    }

    SettingValues values;
    for (const std::string& argument : rejoin_site_arguments(arguments)) {
        const std::size_t equals = argument.find('=');
        const std::string name = lowercase(argument.substr(0, equals));
        if (std::ranges::find(site_names, name) == site_names.end()) {
            const std::string meant = closest_match(name, site_names);
            note_unknown(policy, argument + " in plugstack.conf", meant.empty() ? "" : meant + "=", true);
            continue;
        }
        const std::string value(equals == argument.npos ? "" : trim(argument.substr(equals + 1)));
        const bool adds = name == "deny" && values.contains(name);
        if (!adds && values.contains(name) && values[name] != value) {
            note_ignored(policy, as_typed(name, values[name], SettingSource::site), "a later one replaces it",
                         false);
        }
        values[name] = adds ? values[name] + "," + value : value;
    }
    return values;
}

SettingValues read_variables(Policy& policy, const std::vector<std::string>& environment)
{
    constexpr std::string_view own_prefix = "MOOR_";
    std::vector<std::string> own_names;
    for (const settings::Setting* setting : settings::all()) {
        own_names.emplace_back(setting->name + own_prefix.size());
    }

    SettingValues values;
    for (const std::string_view entry : environment) {
        const std::string name(entry.substr(0, entry.find('=')));
        const std::string_view typed = entry.substr(std::min(entry.size(), name.size() + 1));
        const auto starts = [&](const char* prefix) { return name.starts_with(prefix); };
        if (trim(typed).empty() || std::ranges::any_of(internal_prefixes, starts)) {
            continue;
        }
        const std::string plain_name = plain_punctuation(unquote(name));
        if (std::ranges::any_of(policy_table(),
                                [&](const PolicySetting& known) { return name == known.name; })) {
            if (const std::string value = read_value(name, typed); !value.empty()) {
                values.emplace(name, value);
            }
        } else if (lowercase(plain_name).starts_with("moor_")) {
            const std::string rest = plain_name.substr(own_prefix.size());
            if (name != std::string(own_prefix) + rest ||
                std::ranges::find(own_names, rest) == own_names.end()) {
                // A name that resembles no setting is more likely the site's own, such as MOOR_HOME.
                const std::string meant = closest_match(rest, own_names);
                note_unknown(policy, name, meant.empty() ? "" : std::string(own_prefix) + meant,
                             !meant.empty());
            }
        } else if (std::ranges::any_of(foreign_prefixes, starts)) {
            note_ignored(policy, name, "another MPI's setting, with no meaning here", false);
        }
    }
    return values;
}

SettingValues read_options(const PolicySources& sources)
{
    SettingValues values;
    for (const auto& [name, value] :
         {std::pair("--moor-iface", sources.iface), std::pair("--moor-provider", sources.provider),
          std::pair("--moor-explain", sources.explain)}) {
        if (value) {
            values[name] = read_value(name, *value);
        }
    }
    return values;
}

std::string as_typed(const std::string& name, const std::string& value, SettingSource source)
{
    constexpr std::size_t longest = 200;
    const std::string shown =
        fmt::format("{}{}", printable(value.substr(0, longest)), value.size() > longest ? "..." : "");
    return fmt::format("{}{}{}{}", name, value.empty() && source == SettingSource::option ? "" : "=", shown,
                       source == SettingSource::site ? " in plugstack.conf" : "");
}

} // namespace moor::plan

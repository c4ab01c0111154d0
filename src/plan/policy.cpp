#include "plan/policy.hpp"

#include "util/error.hpp"
#include "util/settings.hpp"
#include "util/spelling.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"
#include "util/unicode.hpp"

#include <map>

namespace moor::plan {
namespace {

enum class Source { option, setting, foreign, site };

// What a setting decides. The first to decide it wins.
enum class Purpose { providers, provider_path, interfaces, deny, ports, fallback, bind, shm, explain };

// Thrown for a setting that is well formed but asks nothing of Moor.
struct Irrelevant : Error {
    using Error::Error;
};

struct Spelling {
    Source source;
    const char* name;
    Purpose purpose;
    std::string (*translate)(const std::string& value, const Policy& so_far) = nullptr; // into Moor's terms
};

std::string from_intel_provider(const std::string& value, const Policy&)
{
    return lowercase(value) == "mlx" ? "verbs" : value; // Intel's own provider for Mellanox cards
}

std::string from_intel_fabrics(const std::string& value, const Policy&)
{
    const std::string between_nodes = lowercase(trim(value.substr(value.find(':') + 1)));
    if (between_nodes == "ofa" || between_nodes == "dapl") {
        return "verbs";
    }
    if (between_nodes == "tcp") {
        return "net,tcp";
    }
    if (between_nodes == "tmi") {
        return "opx,psm2,psm3";
    }
    if (between_nodes == "ofi") {
        return ""; // which is what Moor does anyway
    }
    throw Irrelevant("it names no network");
}

std::string from_ucx_devices(const std::string& value, const Policy&)
{
    if (lowercase(value) == "all") {
        throw Irrelevant("it rules nothing out");
    }
    return value;
}

std::string from_exclusions(const std::string& value, const Policy&)
{
    return "^" + value;
}

// libfabric takes the start of a name, and applies it to one provider only.
std::string from_libfabric_iface(const std::string& value, const Policy& policy,
                                 std::initializer_list<const char*> stacks)
{
    if (std::ranges::none_of(stacks, [&](const char* stack) {
            return policy.providers.preference_only ||
                   match_policy(stack, policy.providers, {}).verdict == Verdict::allowed;
        })) {
        throw Irrelevant(fmt::format("it is for a provider that {} rules out", policy.providers.origin));
    }
    return value.back() >= '0' && value.back() <= '9' ? value : value + "*";
}

std::string from_tcp_iface(const std::string& value, const Policy& policy)
{
    return from_libfabric_iface(value, policy, {"net", "net;ofi_rxm", "tcp", "tcp;ofi_rxm"});
}

std::string from_verbs_iface(const std::string& value, const Policy& policy)
{
    return from_libfabric_iface(value, policy, {"verbs;ofi_rxm", "verbs;ofi_rxd"});
}

std::string from_sockets_iface(const std::string& value, const Policy& policy)
{
    return from_libfabric_iface(value, policy, {"sockets"});
}

std::string from_udp_iface(const std::string& value, const Policy& policy)
{
    return from_libfabric_iface(value, policy, {"udp;ofi_rxd"});
}

std::string from_mpich_ports(const std::string& value, const Policy&)
{
    if (value == "0:0") {
        throw Irrelevant("it allows any port");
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

// For each purpose, in order of precedence. Providers come first, since FI_*_IFACE depends on them.
constexpr Spelling spellings[] = {
    {Source::option, "--moor-provider", Purpose::providers},
    {Source::setting, settings::provider.name, Purpose::providers},
    {Source::foreign, "FI_PROVIDER", Purpose::providers},
    {Source::foreign, "I_MPI_OFI_PROVIDER", Purpose::providers, from_intel_provider},
    {Source::foreign, "I_MPI_FABRICS", Purpose::providers, from_intel_fabrics},
    {Source::site, "provider", Purpose::providers},
    {Source::foreign, "FI_PROVIDER_PATH", Purpose::provider_path},

    // Those that name the path of messages come before those that name the launcher's.
    {Source::option, "--moor-iface", Purpose::interfaces},
    {Source::setting, settings::iface.name, Purpose::interfaces},
    {Source::foreign, "FI_VERBS_IFACE", Purpose::interfaces, from_verbs_iface},
    {Source::foreign, "UCX_NET_DEVICES", Purpose::interfaces, from_ucx_devices},
    {Source::foreign, "FI_TCP_IFACE", Purpose::interfaces, from_tcp_iface},
    {Source::foreign, "FI_NET_IFACE", Purpose::interfaces, from_tcp_iface},
    {Source::foreign, "FI_SOCKETS_IFACE", Purpose::interfaces, from_sockets_iface},
    {Source::foreign, "FI_UDP_IFACE", Purpose::interfaces, from_udp_iface},
    {Source::foreign, "OMPI_MCA_btl_tcp_if_include", Purpose::interfaces},
    {Source::foreign, "I_MPI_HYDRA_IFACE", Purpose::interfaces},
    {Source::foreign, "HYDRA_IFACE", Purpose::interfaces},
    {Source::foreign, "OMPI_MCA_btl_tcp_if_exclude", Purpose::interfaces, from_exclusions},
    {Source::site, "iface", Purpose::interfaces},
    {Source::site, "deny", Purpose::deny},

    {Source::setting, settings::ports.name, Purpose::ports},
    {Source::foreign, "I_MPI_PORT_RANGE", Purpose::ports, from_mpich_ports},
    {Source::foreign, "MPICH_PORT_RANGE", Purpose::ports, from_mpich_ports},
    {Source::foreign, "MPIEXEC_PORT_RANGE", Purpose::ports, from_mpich_ports},
    {Source::site, "ports", Purpose::ports},

    {Source::setting, settings::fallback.name, Purpose::fallback},
    {Source::site, "fallback", Purpose::fallback},
    {Source::site, "bind", Purpose::bind},
    {Source::setting, settings::shm.name, Purpose::shm},

    {Source::option, "--moor-explain", Purpose::explain},
    {Source::setting, settings::explain.name, Purpose::explain},
    {Source::foreign, "MPIR_CVAR_DEBUG_SUMMARY", Purpose::explain, from_debug_level},
    {Source::foreign, "I_MPI_DEBUG", Purpose::explain, from_debug_level},
};

// Settings of other MPIs that are not in the table above are listed as ignored.
constexpr const char* foreign_prefixes[] = {"I_MPI_", "MPICH_", "MPIR_CVAR_", "MV2_", "OMPI_MCA_", "UCX_"};

// Launchers set these for Moor's own use.
constexpr const char* internal_prefixes[] = {"MOOR_RANK", "MOOR_LOCAL_", "MOOR_STEP_"};

using Values = std::map<std::string, std::string>;

std::string as_typed(const std::string& name, const std::string& value, Source source)
{
    constexpr std::size_t longest = 200;
    const std::string shown =
        fmt::format("{}{}", printable(value.substr(0, longest)), value.size() > longest ? "..." : "");
    return fmt::format("{}{}{}{}", name, value.empty() && source == Source::option ? "" : "=", shown,
                       source == Source::site ? " in plugstack.conf" : "");
}

// Values are often pasted from a page or a mail. A path is libfabric's to read, and stays as it is.
std::string read_value(std::string_view name, std::string_view typed)
{
    return name == "FI_PROVIDER_PATH" ? std::string(trim(typed)) : plain_punctuation(unquote(typed));
}

bool read_flag(const std::string& value)
{
    const auto flag = parse_flag(value);
    if (!flag) {
        fail("it is neither yes nor no");
    }
    return *flag;
}

Explain read_explain(const std::string& value)
{
    const std::string word = lowercase(value);
    if (word == "json") {
        return Explain::json;
    }
    if (!word.empty() && word != "text" && !parse_flag(word)) {
        fail("it is not on, off, text or json");
    }
    return parse_flag(word).value_or(true) ? Explain::text : Explain::off;
}

void decide(Policy& policy, const Spelling& spelling, const std::string& value, const std::string& origin)
{
    const auto from_here = [&](Selector selector) {
        selector.origin = origin;
        selector.preference_only = spelling.source == Source::site;
        return selector;
    };
    switch (spelling.purpose) {
    case Purpose::providers:
        policy.providers = from_here(parse_providers(value));
        break;
    case Purpose::provider_path:
        policy.provider_path = value;
        break;
    case Purpose::interfaces:
        policy.interfaces = from_here(parse_interfaces(value));
        break;
    case Purpose::deny:
        policy.deny = from_here(parse_interfaces(value));
        break;
    case Purpose::ports:
        policy.ports = PortRange::parse(value);
        if (!policy.ports) {
            fail("it is not a range of ports from 1 to 65535\n  try: LO-HI, such as 12000-12999");
        }
        policy.ports_origin = origin;
        break;
    case Purpose::fallback:
        policy.fallback = read_flag(value);
        break;
    case Purpose::bind:
        policy.bind = read_flag(value);
        break;
    case Purpose::shm:
        policy.shared_memory = read_flag(value);
        break;
    case Purpose::explain:
        policy.explain = read_explain(value);
        break;
    }
}

// Returns whether the setting has decided its purpose.
bool consider(Policy& policy, const Spelling& spelling, const std::string& value, const std::string& origin)
{
    try {
        const std::string unusual = first_unusual_character(value);
        if (!unusual.empty() && spelling.purpose != Purpose::provider_path) {
            fail("it has {}, which is not ASCII text\n  try: type it again by hand", unusual);
        }
        const std::string translated = spelling.translate ? spelling.translate(value, policy) : value;
        const bool decides = !translated.empty() || value.empty();
        if (decides) {
            decide(policy, spelling, translated, origin);
        }
        policy.notes.push_back({origin, true, decides && translated != value ? "as " + translated : ""});
        return decides;
    } catch (const Irrelevant& reason) {
        policy.notes.push_back({origin, false, reason.what()});
        return false;
    } catch (const Error& error) {
        // Going on without a selector or a port range would stray outside what was meant.
        const std::string reason = error.what();
        if (spelling.source != Source::foreign || spelling.purpose != Purpose::explain) {
            policy.errors.push_back(fmt::format("cannot use {}: {}", origin, reason));
        }
        policy.notes.push_back({origin, false, reason.substr(0, reason.find('\n'))});
        return false;
    }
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
std::vector<std::string> rejoin_arguments(const std::vector<std::string>& pieces)
{
    std::vector<std::string> whole;
    bool is_quoted = false;
    for (const std::string& raw : split(plain_punctuation(join(pieces, " ")), " ")) {
        const std::string piece = join(split(raw, "\"'"), "");
        const bool has_name = piece.find('=') != std::string::npos;
        const bool is_open = !whole.empty() && (whole.back().ends_with(',') || whole.back().ends_with('='));
        if (!whole.empty() && (piece.starts_with('=') || piece.starts_with(',') || (is_open && !has_name))) {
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

Values read_site_arguments(Policy& policy, const std::vector<std::string>& arguments)
{
    std::vector<std::string> known;
    for (const Spelling& spelling : spellings) {
        if (spelling.source == Source::site) {
            known.emplace_back(spelling.name);
        }
    }

    Values values;
    for (const std::string& argument : rejoin_arguments(arguments)) {
        const std::size_t equals = argument.find('=');
        const std::string name = lowercase(argument.substr(0, equals));
        if (std::ranges::find(known, name) == known.end()) {
            const std::string meant = closest_match(name, known);
            note_unknown(policy, argument + " in plugstack.conf", meant.empty() ? "" : meant + "=", true);
            continue;
        }
        const std::string value(equals == argument.npos ? "" : trim(argument.substr(equals + 1)));
        const bool adds = name == "deny" && values.contains(name);
        if (!adds && values.contains(name) && values[name] != value) {
            note_ignored(policy, as_typed(name, values[name], Source::site), "a later one replaces it",
                         false);
        }
        values[name] = adds ? values[name] + "," + value : value;
    }
    return values;
}

// An empty variable counts as unset.
Values read_variables(Policy& policy, const std::vector<std::string>& environment)
{
    constexpr std::string_view own_prefix = "MOOR_";
    std::vector<std::string> own_names;
    for (const settings::Setting* setting : settings::all()) {
        own_names.emplace_back(setting->name + own_prefix.size());
    }

    Values values;
    for (const std::string_view entry : environment) {
        const std::string name(entry.substr(0, entry.find('=')));
        const std::string_view typed = entry.substr(std::min(entry.size(), name.size() + 1));
        const auto starts = [&](const char* prefix) { return name.starts_with(prefix); };
        if (trim(typed).empty() || std::ranges::any_of(internal_prefixes, starts)) {
            continue;
        }
        const std::string plain_name = plain_punctuation(unquote(name));
        if (std::ranges::any_of(spellings, [&](const Spelling& known) { return name == known.name; })) {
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

Values read_options(const PolicySources& sources)
{
    Values values;
    for (const auto& [name, value] :
         {std::pair("--moor-iface", sources.iface), std::pair("--moor-provider", sources.provider),
          std::pair("--moor-explain", sources.explain)}) {
        if (value) {
            values[name] = read_value(name, *value);
        }
    }
    return values;
}

Selector& selector_for(Policy& policy, Purpose purpose)
{
    return purpose == Purpose::providers ? policy.providers : policy.interfaces;
}

bool only_excludes(Policy& policy, Purpose purpose)
{
    return (purpose == Purpose::providers || purpose == Purpose::interfaces) &&
           selector_for(policy, purpose).wanted.empty();
}

} // namespace

Policy read_policy(const PolicySources& sources)
{
    Policy policy;
    const Values options = read_options(sources);
    const Values variables = read_variables(policy, sources.environment);
    const Values site = read_site_arguments(policy, sources.site);

    std::map<Purpose, std::string> deciders;
    std::map<Purpose, Selector> exclusions; // of a user who leaves the rest to the site
    for (const Spelling& spelling : spellings) {
        const Source source = spelling.source;
        const Values& values = source == Source::option ? options : source == Source::site ? site : variables;
        const auto found = values.find(spelling.name);
        if (found == values.end()) {
            continue;
        }
        const std::string origin = as_typed(found->first, found->second, source);
        if (deciders.contains(spelling.purpose) && source == Source::site &&
            only_excludes(policy, spelling.purpose)) {
            exclusions[spelling.purpose] = selector_for(policy, spelling.purpose);
            consider(policy, spelling, found->second, origin);
        } else if (deciders.contains(spelling.purpose)) {
            policy.notes.push_back({origin, false, deciders[spelling.purpose] + " comes first"});
        } else if (consider(policy, spelling, found->second, origin)) {
            deciders[spelling.purpose] = spelling.name;
        }
    }
    if (!policy.fallback) {
        policy.interfaces.preference_only = false;
        policy.providers.preference_only = false;
    }
    for (const auto& [purpose, users] : exclusions) {
        add_exclusions(selector_for(policy, purpose), users);
    }
    return policy;
}

} // namespace moor::plan

#include "plan/policy.hpp"

#include "plan/gpu_requests.hpp"
#include "plan/policy_sources.hpp"
#include "plan/policy_table.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"
#include "util/unicode.hpp"

#include <map>

namespace moor::plan {
namespace {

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

void store_setting(Policy& policy, const PolicySetting& known, const std::string& value,
                   const std::string& origin)
{
    const auto with_origin = [&](Selector selector) {
        selector.origin = origin;
        selector.preference_only = known.source == SettingSource::site;
        return selector;
    };
    switch (known.purpose) {
    case SettingPurpose::providers:
        policy.providers = with_origin(parse_providers(value));
        break;
    case SettingPurpose::provider_path:
        policy.provider_path = value;
        break;
    case SettingPurpose::interfaces:
        policy.interfaces = with_origin(parse_interfaces(value));
        break;
    case SettingPurpose::deny:
        policy.deny = with_origin(parse_interfaces(value));
        break;
    case SettingPurpose::ports:
        policy.ports = PortRange::parse(value);
        if (!policy.ports) {
            fail("it is not a range of ports from 1 to 65535\n  try: LO-HI, such as 12000-12999");
        }
        policy.ports_origin = origin;
        break;
    case SettingPurpose::fallback:
        policy.fallback = read_flag(value);
        break;
    case SettingPurpose::bind:
        policy.bind = read_flag(value);
        break;
    case SettingPurpose::shm:
        policy.shared_memory = read_flag(value);
        break;
    case SettingPurpose::explain:
        policy.explain = read_explain(value);
        break;
    }
}

// Applies one setting and records the result in the policy's notes. Returns whether the setting has decided
// its purpose.
bool apply_setting(Policy& policy, const PolicySetting& known, const std::string& value,
                   const std::string& origin)
{
    try {
        const std::string unusual = first_unusual_character(value);
        if (!unusual.empty() && known.purpose != SettingPurpose::provider_path) {
            fail("it has {}, which is not ASCII text\n  try: type it again by hand", unusual);
        }
        const std::string translated = known.translate ? known.translate(value, policy) : value;
        const bool decides = !translated.empty() || value.empty();
        if (decides) {
            store_setting(policy, known, translated, origin);
        }
        policy.notes.push_back({origin, true, decides && translated != value ? "as " + translated : ""});
        return decides;
    } catch (const IrrelevantSetting& reason) {
        policy.notes.push_back({origin, false, reason.what()});
        return false;
    } catch (const Error& error) {
        // A job that ignored a bad selector or port range could use what the user meant to exclude, so this
        // is an error. Only another MPI's debug switch is harmless to ignore.
        const std::string reason = error.what();
        if (known.source != SettingSource::foreign || known.purpose != SettingPurpose::explain) {
            policy.errors.push_back(fmt::format("cannot use {}: {}", origin, reason));
        }
        policy.notes.push_back({origin, false, reason.substr(0, reason.find('\n'))});
        return false;
    }
}

Selector& selector_for(Policy& policy, SettingPurpose purpose)
{
    return purpose == SettingPurpose::providers ? policy.providers : policy.interfaces;
}

bool only_excludes(Policy& policy, SettingPurpose purpose)
{
    return (purpose == SettingPurpose::providers || purpose == SettingPurpose::interfaces) &&
           selector_for(policy, purpose).wanted.empty();
}

} // namespace

Policy read_policy(const PolicySources& sources)
{
    Policy policy;
    const SettingValues options = read_options(sources);
    const SettingValues variables = read_variables(policy, sources.environment);
    const SettingValues site = read_site_arguments(policy, sources.site);

    std::map<SettingPurpose, std::string> decided_by;
    // A user's selector that only excludes is combined with the site's default, and does not replace it.
    std::map<SettingPurpose, Selector> exclusions;
    for (const PolicySetting& known : policy_table()) {
        const SettingSource source = known.source;
        const SettingValues& values = source == SettingSource::option ? options
                                      : source == SettingSource::site ? site
                                                                      : variables;
        const auto found = values.find(known.name);
        if (found == values.end()) {
            continue;
        }
        const std::string origin = as_typed(found->first, found->second, source);
        if (decided_by.contains(known.purpose) && source == SettingSource::site &&
            only_excludes(policy, known.purpose)) {
            exclusions[known.purpose] = selector_for(policy, known.purpose);
            apply_setting(policy, known, found->second, origin);
        } else if (decided_by.contains(known.purpose)) {
            policy.notes.push_back({origin, false, decided_by[known.purpose] + " comes first"});
        } else if (apply_setting(policy, known, found->second, origin)) {
            decided_by[known.purpose] = known.name;
        }
    }
    if (!policy.fallback) {
        policy.interfaces.preference_only = false;
        policy.providers.preference_only = false;
    }
    for (const auto& [purpose, user_selector] : exclusions) {
        add_exclusions(selector_for(policy, purpose), user_selector);
    }
    add_once(policy.warnings, unsupported_gpu_warning(sources));
    return policy;
}

} // namespace moor::plan

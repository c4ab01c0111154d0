#include "plan/selector.hpp"

#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fnmatch.h>

namespace moor::plan {
namespace {

constexpr std::size_t max_terms = 200;
constexpr std::size_t max_term_length = 100;

// Quotes are dropped because plugstack.conf and environment files pass them on.
Selector parse_list(std::string_view text)
{
    Selector selector;
    bool excluding = false;
    const std::vector<std::string> terms = split(text, ", \t\n\"'");
    if (terms.size() > max_terms) {
        fail("it has more than {} terms", max_terms);
    }
    for (std::string term : terms) {
        if (term.size() > max_term_length) {
            fail("a term is longer than {} characters", max_term_length);
        }
        if (term.starts_with('^')) {
            excluding = true;
            term.erase(0, 1);
        }
        if (!term.empty()) {
            (excluding ? selector.excluded : selector.wanted).push_back(term);
        }
    }
    if (selector.empty()) {
        fail("it names nothing");
    }
    return selector;
}

// Rejects a term that could never match: it would silently disable an exclusion or a site's denial.
void check_characters(const std::string& term, std::string_view punctuation)
{
    const std::string letters = lowercase(term);
    const auto stray = std::ranges::find_if(letters, [&](char letter) {
        return (letter < 'a' || letter > 'z') && (letter < '0' || letter > '9') &&
               punctuation.find(letter) == std::string_view::npos;
    });
    if (stray != letters.end()) {
        fail("{} has the character '{}', which no name has\n  try: names with commas between them", term,
             *stray);
    }
}

void check_glob(const std::string& term)
{
    std::string outside; // the characters outside brackets
    for (std::size_t index = 0; index < term.size(); index++) {
        if (term[index] != '[') {
            outside += term[index];
        } else if ((index = term.find(']', index)) == std::string::npos) {
            fail("the [ in {} is not closed before the next comma\n  try: a glob such as ib[01] or ib[0-3]",
                 term);
        }
    }
    check_characters(outside, "_-.:+*?");
    if (outside.empty() || term.starts_with('-') || term.ends_with('.') || term.ends_with(':')) {
        fail("{} is not the name of an interface\n  try: the name alone, with ^ in front to exclude it",
             term);
    }
}

void check_interface_term(const std::string& term)
{
    if (term.find(';') != std::string::npos) {
        fail("interfaces are separated by commas, not by semicolons\n  try: {}", join(split(term, ";"), ","));
    }
    if (term.starts_with('!')) {
        fail("exclusions are written with ^\n  try: ^{}", term.substr(1));
    }
    if (IpAddress::parse(term)) {
        return;
    }
    const bool is_dotted = term.find('.') != std::string::npos && term[0] >= '0' && term[0] <= '9' &&
                           term.find_first_not_of("0123456789.*?[]-") == std::string::npos;
    if (is_dotted || term.find('/') != std::string::npos) {
        fail("{} is not a subnet\n  try: an address and a prefix length, such as 10.2.0.0/24", term);
    }
    check_glob(term);
}

std::string normalize_provider(const std::string& term)
{
    if (term != "*") {
        check_characters(term, "_-;:+");
    }
    std::vector<std::string> layers = split(lowercase(term), ";:+");
    if (layers.empty()) {
        fail("'{}' names no provider", term);
    }
    for (std::string& layer : layers) {
        if (layer == "rxm" || layer == "rxd") {
            layer.insert(0, "ofi_");
        }
    }
    std::stable_partition(layers.begin(), layers.end(),
                          [](const auto& layer) { return !layer.starts_with("ofi_"); });
    if (term.find_first_of(":+") != std::string::npos) {
        const bool stack = layers.back().starts_with("ofi_");
        fail("the layers of a provider are joined with a semicolon, and a list with commas\n  try: '{}'",
             join(layers, stack ? ";" : ","));
    }
    return join(layers, ";");
}

bool glob_matches(const std::string& pattern, const std::string& name)
{
    return !name.empty() && fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
}

bool term_matches(const std::string& term, const Interface& interface)
{
    const auto& device = interface.device;
    return glob_matches(term, interface.name) ||
           (device && (glob_matches(term, device->name) || glob_matches(term, device->with_port())));
}

// The index of the first term for which `matches` is true.
template <class Matches>
std::optional<std::uint8_t> first_term(const std::vector<std::string>& terms, Matches matches)
{
    const auto found = std::ranges::find_if(terms, matches);
    return found == terms.end() ? std::nullopt : std::optional<std::uint8_t>(found - terms.begin());
}

template <class Matches>
PolicyMatch match_selector(const Selector& selector, bool denied, Matches matches)
{
    if (denied) {
        return {Verdict::denied};
    }
    const auto wanted = first_term(selector.wanted, matches);
    if (!first_term(selector.excluded, matches) && (wanted || selector.wanted.empty())) {
        const bool matched_wildcard = wanted > 0 && selector.wanted[*wanted] == "*";
        return {Verdict::allowed, matched_wildcard ? PolicyMatch::unlisted : wanted.value_or(0)};
    }
    return selector.preference_only ? PolicyMatch{Verdict::allowed, PolicyMatch::unlisted}
                                    : PolicyMatch{Verdict::unselected};
}

PolicyMatch match_address(const Interface& interface, const IpAddress& address, const Selector& selector,
                          const Selector& deny)
{
    const auto matches = [&](const std::string& term) {
        const auto subnet = IpAddress::parse(term);
        return subnet ? subnet->contains(address) : term_matches(term, interface);
    };
    const bool denied =
        (deny.wanted.empty() ? !deny.empty() : first_term(deny.wanted, matches).has_value()) &&
        !first_term(deny.excluded, matches);
    PolicyMatch match = match_selector(selector, denied, matches);
    match.named = match.verdict == Verdict::allowed && match.preference < selector.wanted.size() &&
                  selector.wanted[match.preference].find_first_of("*?[") == std::string::npos;
    return match;
}

} // namespace

Selector parse_interfaces(std::string_view text)
{
    Selector selector = parse_list(text);
    std::ranges::for_each(selector.wanted, check_interface_term);
    std::ranges::for_each(selector.excluded, check_interface_term);
    return selector;
}

Selector parse_providers(std::string_view text)
{
    Selector selector = parse_list(text);
    std::ranges::transform(selector.wanted, selector.wanted.begin(), normalize_provider);
    std::ranges::transform(selector.excluded, selector.excluded.begin(), normalize_provider);
    return selector;
}

void add_exclusions(Selector& site_selector, const Selector& user_selector)
{
    if (site_selector.preference_only) {
        site_selector.excluded.clear();
        site_selector.wanted.emplace_back("*");
    }
    site_selector.excluded.insert(site_selector.excluded.end(), user_selector.excluded.begin(),
                                  user_selector.excluded.end());
    site_selector.origin = site_selector.preference_only
                               ? user_selector.origin
                               : user_selector.origin + " and " + site_selector.origin;
    site_selector.preference_only = false;
}

PolicyMatch match_policy(Interface& interface, const Selector& selector, const Selector& deny)
{
    if (interface.addresses.empty()) {
        return match_address(interface, {}, selector, deny);
    }
    const auto match_of = [&](const IpAddress& address) {
        return match_address(interface, address, selector, deny);
    };
    const auto better = [](const PolicyMatch& one, const PolicyMatch& other) {
        return std::pair(one.verdict, one.preference) < std::pair(other.verdict, other.preference);
    };

    // Every interface gets a link-local address automatically. That address must not make an interface usable
    // whose configured addresses are ruled out, so it counts only if a term selects it specifically.
    const bool configured = !std::ranges::all_of(interface.addresses, &IpAddress::is_link_local);
    std::vector<IpAddress> counted;
    for (const IpAddress& address : interface.addresses) {
        if (!configured || !address.is_link_local() ||
            better(match_of(address), match_address(interface, {}, selector, deny))) {
            counted.push_back(address);
        }
    }
    const PolicyMatch best = match_of(*std::ranges::min_element(counted, better, match_of));
    if (best.verdict == Verdict::allowed) {
        std::erase_if(counted, [&](const IpAddress& address) { return better(best, match_of(address)); });
        interface.addresses = counted;
    }
    return best;
}

PolicyMatch match_policy(std::string_view provider, const Selector& selector, const Selector& deny)
{
    const std::string stack = lowercase(provider);
    const std::vector<std::string> layers = split(stack, ";");
    const auto matches = [&](const std::string& term) {
        const std::string name = lowercase(term);
        return name == stack || std::ranges::any_of(layers, [&](const std::string& layer) {
                   return layer == name || layer == "ofi_" + name;
               });
    };
    return match_selector(selector, first_term(deny.wanted, matches).has_value(),
                          [&](const std::string& term) { return term == "*" || matches(term); });
}

} // namespace moor::plan

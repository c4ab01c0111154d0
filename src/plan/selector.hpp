// Selectors: the lists with which users and sites pick interfaces and providers, their parser, and matching.
#pragma once

#include "plan/inventory.hpp"

namespace moor::plan {

// Terms separated by commas, best first. A `^` turns its term and all that follow into exclusions.
// A lone `*` after other terms lets in everything else, as second best.
//
// An interface term is a netdev (ib0), an RDMA device (mlx5_0, mlx5_0:1), a glob of either, an address or a
// subnet. A provider term is a whole stack ("tcp;ofi_rxm"), or one layer, which matches every stack with it.
struct Selector {
    std::vector<std::string> wanted;
    std::vector<std::string> excluded;
    std::string origin; // as it was typed, for messages: "--moor-iface=ib0"

    // If set, the selector only orders the candidates, as a site's default does. Otherwise it also rules out
    // what it does not list.
    bool preference_only = false;

    bool empty() const { return wanted.empty() && excluded.empty(); }

    void fields(auto& visit)
    {
        visit("wanted", wanted);
        visit("excluded", excluded);
        visit("origin", origin);
        visit("preference_only", preference_only);
    }
};

// Both throw an Error that says what is wrong with `text`, and how to spell it.
Selector parse_interfaces(std::string_view text);
Selector parse_providers(std::string_view text);

// Adds a user's exclusions to the site's selector. The exclusions are binding. Among what is left, the site's
// selector still orders or limits as it did before.
void add_exclusions(Selector& site_selector, const Selector& user_selector);

// Matches an interface against the policy. If it is allowed, this also removes those of its addresses that
// must not be used. `deny` holds interface terms, and provider layers by their exact names. Its `^` terms are
// exceptions to the denial.
PolicyMatch match_policy(Interface& interface, const Selector& selector, const Selector& deny);

// Matches a provider stack against the policy.
PolicyMatch match_policy(std::string_view provider, const Selector& selector, const Selector& deny);

} // namespace moor::plan

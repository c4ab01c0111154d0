// The lists by which people pick interfaces and providers.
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

    // Whether it only orders the candidates, as a site's default does. Otherwise it limits them too.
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

// Makes a limit of a user's exclusions, within which the site's selector keeps its meaning.
void add_exclusions(Selector& sites, const Selector& users);

// Also drops the addresses of an allowed interface that are not to be used. `deny` holds interface terms,
// and provider layers by their exact names; its exclusions are exceptions.
PolicyMatch match_policy(Interface& interface, const Selector& selector, const Selector& deny);

PolicyMatch match_policy(std::string_view provider, const Selector& selector, const Selector& deny);

} // namespace moor::plan

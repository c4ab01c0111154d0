// What rules an interface out, and what makes one network better than another.
#pragma once

#include "plan/provider.hpp"

namespace moor::plan {

// Whether the policy and the interface's nature let a job use it, whatever its present state.
bool is_eligible(const Interface& interface, bool spans_nodes);

// Whether it has a routable address, which someone must have given it on purpose.
bool is_configured(const Interface& interface);

// "has no carrier", and the like.
std::string describe(LinkState state);

// The facts by which an interface is ranked. Interfaces with equal facts are alike, and share the load.
struct Merit {
    bool unlisted = false; // a default that names others
    bool loopback = false;
    bool tunnel = false;
    bool unconfigured = false;
    bool management = false;
    bool fabric_name = false;
    Rdma rdma = Rdma::none;
    std::uint32_t speed = 0;
    std::uint32_t mtu = 0;

    static Merit of(const Interface& interface);

    // A network is as good as its worst member.
    void lower_to(const Merit& other);

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const Merit&, const Merit&) = default;
};

struct Contender {
    Merit merit;
    int interface_preference = 0;
    int provider_preference = 0;
    Fit fit = Fit::kernel;
    int provider_order = 0;
    bool flawed = false;
    std::size_t members = 1;
    bool one_subnet = true;
};

// One number for each rule, in the order in which the rules apply. The lower is the better.
using Score = std::vector<std::int64_t>;

Score score(const Contender& contender);

// The first rule by which `loser` falls behind, in words.
std::string merit_lacked(const Score& loser, const Score& winner);

} // namespace moor::plan

// What rules an interface out, and what makes one network better than another.
#pragma once

#include "plan/providers.hpp"

namespace moor::planner {

// Whether the policy and the interface's nature let a job use it, whatever its present state.
bool is_eligible(const plan::Interface& interface, bool spans_nodes);

// Whether it has a routable address, which someone must have given it on purpose.
bool is_configured(const plan::Interface& interface);

// "has no carrier", and the like.
std::string describe(plan::LinkState state);

// The facts by which an interface is ranked. Interfaces with equal facts are alike, and share the load.
struct InterfaceTraits {
    bool unlisted = false; // a default that names others
    bool loopback = false;
    bool tunnel = false;
    bool unconfigured = false;
    bool management = false;
    bool fabric_name = false;
    plan::Rdma rdma = plan::Rdma::none;
    std::uint32_t speed = 0;
    std::uint32_t mtu = 0;

    static InterfaceTraits of(const plan::Interface& interface);

    // A network is as good as its worst member.
    void lower_to(const InterfaceTraits& other);

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const InterfaceTraits&, const InterfaceTraits&) = default;
};

struct ScoreInputs {
    InterfaceTraits traits;
    int interface_preference = 0;
    int provider_preference = 0;
    plan::Fit fit = plan::Fit::kernel;
    int provider_order = 0;
    bool has_fault = false;
    std::size_t members = 1;
    bool one_subnet = true;
};

// One number for each rule, in the order in which the rules apply. The lower is the better.
using Score = std::vector<std::int64_t>;

Score score(const ScoreInputs& contender);

// The first rule by which `loser` falls behind, in words.
std::string why_ranked_lower(const Score& loser, const Score& winner);

} // namespace moor::planner

// The rules that exclude an interface, and the rules that rank one candidate above another.
#pragma once

#include "plan/provider_fit.hpp"

namespace moor::planner {

// Whether the policy and the kind of interface let a job use it, whether or not its link is up.
bool is_eligible(const plan::Interface& interface, bool spans_nodes);

// Whether the interface has an address that is not link-local, which someone must have given it on purpose.
bool is_configured(const plan::Interface& interface);

// A phrase such as "has no carrier".
std::string describe(plan::LinkState state);

// The facts by which an interface is ranked. Interfaces with equal traits share the load.
struct InterfaceTraits {
    bool unlisted = false; // the selector prefers other interfaces
    bool loopback = false;
    bool tunnel = false;
    bool unconfigured = false;
    bool management = false;
    bool fabric_name = false;
    plan::Rdma rdma = plan::Rdma::none;
    std::uint32_t speed = 0;
    std::uint32_t mtu = 0;

    static InterfaceTraits of(const plan::Interface& interface);

    // Combines the traits of two members: a network is only as good as its worst member.
    void lower_to(const InterfaceTraits& other);

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const InterfaceTraits&, const InterfaceTraits&) = default;
};

// Whether `nics` NICs with these traits are taken for spare ports beside the others: Ethernet ports that
// nobody gave an address, and that are slower than RDMA NICs that have one, or as fast and no more numerous.
bool is_spare_beside(const InterfaceTraits& traits, std::size_t nics, const InterfaceTraits& other,
                     std::size_t other_nics);

struct ScoreInputs {
    InterfaceTraits traits;
    int interface_preference = 0;
    int provider_preference = 0;
    plan::Fit fit = plan::Fit::kernel;
    int provider_order = 0;
    bool has_fault = false;
    std::size_t members = 1;
    bool one_subnet = true;
    std::size_t nodes = 1;
    bool exceeds_nic = false; // see planner/nic_capacity.hpp
    bool is_spare = false;
};

// One penalty for each rule, in the order of the rules. Scores compare lexicographically, and lower is
// better.
using Score = std::vector<std::int64_t>;

Score score(const ScoreInputs& inputs);

struct RankReason {
    const char* brief;    // about a candidate: "no RDMA". JSON reports contain it.
    const char* sentence; // about an interface whose best candidate this is: "it offers no RDMA"
};

// The first rule by which `loser` falls behind `winner`.
RankReason why_ranked_lower(const Score& loser, const Score& winner);

} // namespace moor::planner

// Registrations and domains, on a real TCP domain that poses as one of an RDMA provider.
#include "link/ofi/domain_cache.hpp"
#include "link/ofi/endpoint.hpp"
#include "link/ofi/library.hpp"
#include "link/ofi/provider_variables.hpp"
#include "testsuite/unit/link/loopback_rail.hpp"
#include "testsuite/unit/unit.hpp"

#include <array>
#include <cstdlib>
#include <vector>

namespace moor::link::ofi {
namespace {

// Replaces a domain's regions by its own, and counts them.
struct FakeRegions {
    static inline int attempts = 0;
    static inline int open = 0;
    static inline const void* unpinnable = nullptr;

    static void install(Domain& domain, int mode)
    {
        static fi_ops_mr calls = {};
        calls.reg = create;
        domain.get()->mr = &calls;
        domain.info().domain_attr->mr_mode = mode;
        attempts = open = 0;
        unpinnable = nullptr;
    }

    static int create(fid*, const void* memory, std::size_t, std::uint64_t, std::uint64_t, std::uint64_t key,
                      std::uint64_t, fid_mr** region, void*)
    {
        static fi_ops calls = {};
        calls.bind = [](fid*, fid*, std::uint64_t) { return 0; };
        calls.control = [](fid*, int, void*) { return 0; };
        calls.close = [](fid* closed) {
            delete reinterpret_cast<fid_mr*>(closed);
            open--;
            return 0;
        };
        attempts++;
        if (memory == unpinnable) {
            return -FI_EFAULT;
        }
        open++;
        *region = new fid_mr{{FI_CLASS_MR, nullptr, &calls}, nullptr, key};
        return 0;
    }
};

// Makes the endpoint answer FI_EBUSY if it is closed while a region is open. It closes all the same.
void refuse_close_with_regions(const Endpoint& endpoint)
{
    static fi_ops calls = {};
    static int (*real_close)(fid*) = nullptr;
    calls = *endpoint.get()->fid.ops;
    real_close = calls.close;
    calls.close = [](fid* closed) {
        const int result = real_close(closed);
        return FakeRegions::open > 0 ? -FI_EBUSY : result;
    };
    endpoint.get()->fid.ops = &calls;
}

plan::Rail tcp_rail()
{
    return unit::loopback_rail("tcp;ofi_rxm");
}

// Whether a domain with these modes is kept, after `use` has had an endpoint on it.
bool survives(int mode, bool may_keep, auto use)
{
    DomainCache domains;
    const std::weak_ptr<Domain> first = domains.open(tcp_rail());
    {
        Endpoint endpoint(first.lock(), 1);
        FakeRegions::install(*first.lock(), mode);
        use(domains, endpoint);
    }
    domains.on_closed(tcp_rail(), may_keep);
    const bool is_kept = !first.expired();
    const Endpoint second(domains.open(tcp_rail()), 1);
    EXPECT(is_kept == (&second.domain() == first.lock().get()));
    return is_kept;
}

std::string variable(const char* name)
{
    const char* value = std::getenv(name);
    return value != nullptr ? value : "unset";
}

constexpr int verbs_mode = FI_MR_LOCAL | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;

} // namespace

TEST(a_registration_holds_its_share_of_the_budget_until_it_is_destroyed)
{
    const auto domain = std::make_shared<Domain>(tcp_rail());
    FakeRegions::install(*domain, verbs_mode);
    Registry registry(*domain, 1000);
    std::array<std::byte, 600> memory = {};

    std::optional<Registration> first = registry.try_register(nullptr, memory, FI_REMOTE_READ);
    EXPECT(first && first->remote.address == reinterpret_cast<std::uintptr_t>(memory.data()));
    EXPECT(registry.pinnable() == 400 && !registry.try_register(nullptr, memory, FI_SEND));
    first.reset();
    EXPECT(registry.pinnable() == 1000 && FakeRegions::open == 0 && FakeRegions::attempts == 1);
}

TEST(local_memory_is_not_registered_unless_the_provider_needs_it)
{
    const auto domain = std::make_shared<Domain>(tcp_rail());
    Endpoint endpoint(domain, 1);
    FakeRegions::install(*domain, FI_MR_PROV_KEY);
    std::array<std::byte, 64> memory = {};
    EXPECT(endpoint.try_register(memory, FI_SEND).has_value() && FakeRegions::attempts == 0);
}

TEST(memory_that_cannot_be_pinned_is_seldom_tried_again)
{
    const auto domain = std::make_shared<Domain>(tcp_rail());
    FakeRegions::install(*domain, verbs_mode);
    Registry registry(*domain, 1000);
    std::array<std::byte, 200> memory = {};
    const auto refused = std::span(memory).first(100);
    FakeRegions::unpinnable = refused.data();

    for (int send = 0; send < 100; send++) {
        EXPECT(!registry.try_register(nullptr, refused, FI_SEND));
    }
    EXPECT(FakeRegions::attempts == 1 && registry.pinnable() == 1000);
    EXPECT(registry.try_register(nullptr, std::span(memory).last(100), FI_SEND).has_value());

    FakeRegions::unpinnable = nullptr;
    int refusals = 0;
    while (refusals < 1000 && !registry.try_register(nullptr, refused, FI_SEND)) {
        refusals++;
    }
    EXPECT(refusals < 1000);
}

TEST(regions_that_are_bound_to_an_endpoint_close_before_it)
{
    const auto domain = std::make_shared<Domain>(tcp_rail());
    Endpoint endpoint(domain, 1);
    FakeRegions::install(*domain, FI_MR_ENDPOINT | FI_MR_PROV_KEY);
    refuse_close_with_regions(endpoint);
    std::array<std::byte, 64> memory = {};
    std::optional<Registration> window = endpoint.try_register(memory, FI_REMOTE_READ | FI_REMOTE_WRITE);
    EXPECT(FakeRegions::open == 1);

    endpoint.close();
    EXPECT(!domain->has_stuck_endpoint());
    window.reset();
    EXPECT(FakeRegions::open == 0);
}

TEST(an_endpoint_that_refuses_to_close_is_an_error)
{
    DomainCache domains;
    Endpoint endpoint(domains.open(tcp_rail()), 1);
    FakeRegions::install(*domains.open(tcp_rail()), verbs_mode);
    refuse_close_with_regions(endpoint);
    std::array<std::byte, 64> memory = {};
    const Registration unbound = endpoint.register_memory(memory);
    endpoint.close();
    EXPECT_CONTAINS(unit::error_of([&] { domains.on_closed(tcp_rail(), false); }),
                    "on lo refuses to close its endpoint");
}

TEST(a_domain_outlasts_its_endpoint_unless_an_old_key_could_write_through_it)
{
    std::array<std::byte, 64> memory = {};
    const auto expose = [&](std::uint64_t access) {
        return [&, access](DomainCache&, Endpoint& endpoint) {
            EXPECT(endpoint.try_register(memory, access).has_value());
        };
    };
    EXPECT(survives(verbs_mode, true, expose(FI_REMOTE_READ)));
    EXPECT(!survives(verbs_mode, true, expose(FI_REMOTE_READ | FI_REMOTE_WRITE)));
    EXPECT(survives(verbs_mode, true, [&](DomainCache& domains, Endpoint& endpoint) {
        const_cast<plan::Provider&>(endpoint.domain().provider()).uncached_mr_flag = 1;
        expose(FI_REMOTE_WRITE)(domains, endpoint);
    }));
}

TEST(a_domain_closes_if_its_rail_has_failed_or_is_left)
{
    EXPECT(!survives(verbs_mode, false, [](DomainCache&, Endpoint&) {}));
}

TEST(each_rail_selects_its_own_nic_unless_the_user_has_chosen_one)
{
    propose_rail_variables(plan::provider_of("opx"), {"opx", "ib0", "ib0", {}, "hfi1_0:1"});
    EXPECT(variable("FI_OPX_HFI_SELECT") == "0");
    propose_rail_variables(plan::provider_of("opx"), {"opx", "ib1", "ib1", {}, "hfi1_1:2"});
    EXPECT(variable("FI_OPX_HFI_SELECT") == "1");

    setenv("UCX_NET_DEVICES", "mlx5_3:1", 1);
    propose_rail_variables(plan::provider_of("ucx"), {"ucx", "ucx", "ib0", {}, "mlx5_0:1"});
    EXPECT(variable("UCX_NET_DEVICES") == "mlx5_3:1");
}

TEST(the_registration_cache_has_room_for_an_all_to_all)
{
    propose_load_variables(10000);
    EXPECT(std::stoi(variable("FI_MR_CACHE_MAX_COUNT")) > 2 * 10000);
}

} // namespace moor::link::ofi

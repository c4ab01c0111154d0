#include "link/ofi/library.hpp"

#include "link/ofi/nic_limits.hpp"
#include "link/ofi/provider_variables.hpp"
#include "os/shared_library.hpp"
#include "plan/providers.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/safe_setenv.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

namespace moor::link::ofi {
namespace {

// Restores the program's signal handlers. Some libraries that libfabric links, such as PSM and UCX, replace
// them as they load.
class SavedSignals {
public:
    SavedSignals()
    {
        for (std::size_t index = 0; index < numbers.size(); index++) {
            sigaction(numbers[index], nullptr, &actions_[index]);
        }
    }

    ~SavedSignals() { restore(); }

    void restore() const
    {
        for (std::size_t index = 0; index < numbers.size(); index++) {
            sigaction(numbers[index], &actions_[index], nullptr);
        }
    }

private:
    static constexpr std::array numbers = {SIGHUP, SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGFPE};
    std::array<struct sigaction, numbers.size()> actions_ = {};
};

plan::LockLimit raise_lock_limit()
{
    rlimit limit = {};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_max == RLIM_INFINITY ? plan::LockLimit() : limit.rlim_max;
}

// Providers take their sizes only from the environment, mostly as they load. A value that the user has set
// wins.
void propose(const char* name, Bytes value)
{
    set_private_default(name, std::to_string(value));
}

bool pins_pools(const plan::Rail& rail)
{
    const plan::Provider provider = plan::provider_of(rail.provider);
    return provider.has_rxm_pools && provider.nics != plan::NicFamily::none;
}

void size_provider_pools(Library& library, int peers, std::span<const plan::Rail> rails)
{
    unset_private_defaults(); // inherited from a parent rank, whose job had another size
    library.peers = peers;
    const std::optional<plan::NicLimits> own =
        rails.empty() ? std::nullopt : limits_of_domain(rails.front().domain);
    const std::optional<plan::NicLimits> limits = own ? own : common_limits();
    if (!limits) {
        library.pools = plan::fit_rxm_pools({}, peers);
        return;
    }
    library.lock_limit = raise_lock_limit();
    const auto pinning_rails = static_cast<int>(std::ranges::count_if(rails, pins_pools));
    const plan::RxmPools& pools = library.pools =
        plan::fit_rxm_pools(library.lock_limit, peers, *limits, std::max(pinning_rails, 1));
    propose("FI_OFI_RXM_BUFFER_SIZE", pools.buffer_size);
    propose("FI_OFI_RXM_MSG_TX_SIZE", pools.send_depth);
    propose("FI_OFI_RXM_SAR_LIMIT", plan::Provider().packet_size); // by default it copies up to 128 KiB twice
    propose("FI_UNIVERSE_SIZE", pools.universe);
    if (pools.shares_receives) {
        propose("FI_OFI_RXM_USE_SRX", 1);
    }
    if (pools.receive_depth != plan::default_rxm_depth || pools.shares_receives) {
        propose("FI_OFI_RXM_MSG_RX_SIZE", pools.receive_depth);
    }
    if (library.lock_limit) { // the cache keeps memory locked after its transfer
        propose("FI_MR_CACHE_MAX_SIZE", pools.headroom + 1); // it counts as full at this size
    }
    const char* shares_receives = std::getenv("FI_OFI_RXM_USE_SRX");
    library.pools.shares_receives = shares_receives != nullptr && parse_flag(shares_receives) != false;
}

Library load_libfabric(int peers, std::span<const plan::Rail> rails)
{
    constexpr const char* advice =
        "install libfabric 1.11 or later (package libfabric1 or libfabric), or add it to LD_LIBRARY_PATH";
    const SavedSignals saved;
    const os::SharedLibrary file("libfabric.so.1", advice);
    saved.restore(); // PSM's handler calls exit, which deadlocks if a provider has crashed as it loads

    Library calls = {};
    file.find(calls.version, "fi_version");
    file.find(calls.getinfo, "fi_getinfo");
    file.find(calls.dupinfo, "fi_dupinfo");
    file.find(calls.freeinfo, "fi_freeinfo");
    file.find(calls.fabric, "fi_fabric");
    file.find(calls.strerror, "fi_strerror");

    const std::uint32_t version = calls.version();
    if (version < api_version) {
        fail("libfabric {}.{} is too old\n  try: {}", FI_MAJOR(version), FI_MINOR(version), advice);
    }

    size_provider_pools(calls, peers, rails);
    propose_load_variables(peers);

    // The first query loads the providers. This one asks for their names only.
    fi_info* providers = nullptr;
    calls.getinfo(api_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers);
    calls.freeinfo(providers);
    return calls;
}

} // namespace

bool do_pools_depend_on_rails()
{
    return devices_differ_in_limits() || (has_several_devices() && raise_lock_limit());
}

void disable_rxm_rendezvous()
{
    propose("FI_OFI_RXM_EAGER_LIMIT", preferred_bulk);
}

const Library& library(int peers, std::span<const plan::Rail> rails)
{
    static const Library loaded = load_libfabric(peers, rails);
    return loaded;
}

} // namespace moor::link::ofi

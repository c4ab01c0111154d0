#include "link/ofi/library.hpp"

#include "base/error.hpp"
#include "base/shared_library.hpp"

#include <array>
#include <csignal>

namespace moor::link::ofi {
namespace {

// Libraries that libfabric links, PSM's among them, take over these signals as they load.
class SavedSignals {
public:
    SavedSignals()
    {
        for (std::size_t index = 0; index < numbers.size(); index++) {
            sigaction(numbers[index], nullptr, &actions_[index]);
        }
    }

    ~SavedSignals()
    {
        for (std::size_t index = 0; index < numbers.size(); index++) {
            sigaction(numbers[index], &actions_[index], nullptr);
        }
    }

private:
    static constexpr std::array numbers = {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGFPE};
    std::array<struct sigaction, numbers.size()> actions_ = {};
};

Library load_libfabric()
{
    constexpr const char* advice =
        "install libfabric 1.11 or later (package libfabric1 or libfabric), or add it to LD_LIBRARY_PATH";
    const SavedSignals saved;
    const SharedLibrary file("libfabric.so.1", advice);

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

    // The first query loads the providers. This one asks for their names only.
    fi_info* providers = nullptr;
    calls.getinfo(api_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers);
    calls.freeinfo(providers);
    return calls;
}

} // namespace

const Library& library()
{
    static const Library loaded = load_libfabric();
    return loaded;
}

} // namespace moor::link::ofi

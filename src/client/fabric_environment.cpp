#include "client/fabric_environment.hpp"

#include "os/shared_library.hpp"
#include "plan/policy.hpp"
#include "util/safe_setenv.hpp"

#include <cstdlib>

namespace moor::client {

// A program's run path may hold a libfabric of its own, as conda's do, and the prober must load that one.
os::Environment environment_for_prober()
{
    os::Environment environment = os::own_environment();
    if (const std::string folder = os::private_folder_of("libfabric.so.1"); !folder.empty()) {
        const std::string rest = os::get_variable(environment, "LD_LIBRARY_PATH").value_or("");
        os::set_variable(environment, "LD_LIBRARY_PATH", rest.empty() ? folder : folder + ":" + rest);
    }
    return environment;
}

HiddenFilters::HiddenFilters()
{
    for (const char* filter : plan::libfabric_filters) {
        if (const char* value = std::getenv(filter)) {
            values_.emplace_back(filter, value);
            unset_own_variable(filter);
        }
    }
}

HiddenFilters::~HiddenFilters()
{
    for (const auto& [name, value] : values_) {
        set_own_variable(name, value);
    }
}

} // namespace moor::client

#include "plan/gpu_requests.hpp"

#include "os/environment.hpp"
#include "plan/policy_sources.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::plan {
namespace {

// Each turns on support for whichever GPUs the node has.
constexpr const char* gpu_switches[] = {"I_MPI_OFFLOAD",         "MPICH_GPU_SUPPORT_ENABLED",
                                        "MPICH_ENABLE_GPU",      "MPIR_CVAR_ENABLE_GPU",
                                        "MPIR_PARAM_ENABLE_GPU", "MVP_ENABLE_GPU"};

// Intel MPI also takes "enable", and once took 2.
bool is_switched_on(const std::string& value)
{
    return value == "enable" || parse_flag(value).value_or(parse_integer(value).value_or(0) != 0);
}

// The value is a list of Open MPI's components, which a leading ^ excludes. Empty if it allows CUDA.
std::string vendor_of_accelerators(const std::string& value)
{
    const std::vector<std::string> components = split(value, ",");
    const auto has = [&](const char* name) { return std::ranges::count(components, name) != 0; };
    if (value.starts_with('^') || has("cuda")) {
        return "";
    }
    return has("rocm") ? "AMD" : has("ze") ? "Intel" : "";
}

} // namespace

std::string unsupported_gpu_warning(const PolicySources& sources)
{
    const auto value_of = [&](const char* name) {
        return lowercase(unquote(os::get_variable(sources.environment, name).value_or("")));
    };
    std::vector<std::string> requests;
    std::vector<std::string> vendors;
    const auto add_request = [&](const char* name, const std::string& vendor) {
        if (!vendor.empty()) {
            requests.push_back(
                as_typed(name, *os::get_variable(sources.environment, name), SettingSource::foreign));
            add_once(vendors, vendor);
        }
    };

    const std::string offload = value_of("I_MPI_OFFLOAD");
    const std::string offload_mode = value_of("I_MPI_OFFLOAD_MODE");
    for (const char* name : gpu_switches) {
        const bool asks_for_cuda = name == std::string_view("I_MPI_OFFLOAD") && offload_mode == "cuda";
        if (is_switched_on(value_of(name)) && !asks_for_cuda && sources.other_gpu_vendor) {
            add_request(name, sources.other_gpu_vendor());
        }
    }
    if (offload_mode == "level_zero" && (offload.empty() || is_switched_on(offload))) {
        add_request("I_MPI_OFFLOAD_MODE", "Intel");
    }
    if (is_switched_on(value_of("MV2_USE_ROCM"))) {
        add_request("MV2_USE_ROCM", "AMD");
    }
    add_request("OMPI_MCA_accelerator", vendor_of_accelerators(value_of("OMPI_MCA_accelerator")));

    if (requests.empty()) {
        return "";
    }
    return fmt::format("ignoring {}: Moor accepts buffers on NVIDIA GPUs, but not on {} GPUs\n"
                       "  a call that is given such a buffer may fail or crash\n"
                       "  try: have the program copy its buffers to host memory, and unset {}",
                       join(requests, ", "), join(vendors, " or "),
                       requests.size() == 1 ? "the variable" : "the variables");
}

} // namespace moor::plan

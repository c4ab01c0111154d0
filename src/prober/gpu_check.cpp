#include "prober/gpu_check.hpp"

#include "os/gpu_access.hpp"
#include "util/settings.hpp"

namespace moor::prober {
namespace {

plan::GpuPath find_best_gpu_path()
{
    const bool is_on = settings::flag(settings::gpu_direct);
    if (os::own_gpu_access({}).minors.empty()) {
        return plan::GpuPath::no_gpu;
    }
    return is_on ? plan::GpuPath::direct : plan::GpuPath::switched_off;
}

} // namespace

plan::GpuPath best_gpu_path()
{
    static const plan::GpuPath best = find_best_gpu_path();
    return best;
}

} // namespace moor::prober

// Whether a node's NICs can read and write its GPUs' memory (GPUDirect RDMA), as its prober has found.
#pragma once

#include <array>
#include <cstdint>

namespace moor::plan {

// After `no_gpu`, each value has passed the checks of those before it.
enum class GpuPath : std::uint8_t {
    no_gpu,
    switched_off, // by MOOR_GPU_DIRECT
    unsuited,     // the provider's row does not allow it
    not_offered,  // the provider does not grant FI_HMEM on that NIC
    no_cuda,      // libfabric cannot promise to do without CUDA calls, or knows no CUDA at all
    direct,
};

constexpr auto names_of(GpuPath)
{
    return std::array{"no GPU", "switched off", "unsuited", "not offered", "no CUDA", "direct"};
}

} // namespace moor::plan

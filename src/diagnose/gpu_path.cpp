#include "diagnose/gpu_path.hpp"

#include "diagnose/node_lists.hpp"
#include "util/settings.hpp"

#include <fmt/core.h>

namespace moor::diagnose {
namespace {

std::string nodes_with(const planner::NetworkChoice& choice, plan::GpuPath path)
{
    NodeSet nodes;
    for (std::uint32_t node = 0; node < choice.job().nodes.size(); ++node) {
        if (choice.gpu_path(NodeId{node}) == path) {
            nodes.insert(NodeId{node});
        }
    }
    return names_in(choice.job(), nodes);
}

} // namespace

std::string describe_gpu_path(const planner::NetworkChoice& choice)
{
    const plan::GpuPath path = choice.gpu_path();
    switch (path) {
    case plan::GpuPath::no_gpu:
        break;
    case plan::GpuPath::switched_off:
        return fmt::format("goes through the host: {} is off", settings::gpu_direct.name);
    case plan::GpuPath::unsuited:
        return fmt::format("goes through the host: Moor does not give GPU memory to {}", choice.provider());
    case plan::GpuPath::not_offered:
        return fmt::format("goes through the host: {} does not offer FI_HMEM on {}", choice.provider(),
                           nodes_with(choice, path));
    case plan::GpuPath::no_cuda:
        return fmt::format("goes through the host: libfabric on {} is older than 1.18 or cannot use CUDA",
                           nodes_with(choice, path));
    case plan::GpuPath::direct:
        return "goes directly between GPU and NIC in large contiguous messages";
    }
    return "";
}

} // namespace moor::diagnose

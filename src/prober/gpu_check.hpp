// What a prober knows of direct access to GPU memory before it asks a provider.
#pragma once

#include "plan/gpu_path.hpp"

namespace moor::prober {

// `no_gpu`, `switched_off`, or else `direct`. It loads no driver. The first call throws an Error if the
// setting is bad, so make it before libfabric is loaded.
plan::GpuPath best_gpu_path();

} // namespace moor::prober

#include "memory/device.hpp"

namespace moor::memory {

std::span<std::byte> Device::bounce_buffer()
{
    constexpr Bytes size = 2 * MiB;
    if (bounce_buffer_ == nullptr && (bounce_buffer_ = allocate(Kind::pinned, size)) == nullptr) {
        fail("the GPU's driver could not pin {} bytes of host memory\n"
             "  try: check the program's own CUDA calls for errors, and the job's memory limit",
             size);
    }
    return {bounce_buffer_, size};
}

} // namespace moor::memory

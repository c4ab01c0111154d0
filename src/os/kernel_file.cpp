#include "os/kernel_file.hpp"

#include "os/descriptor.hpp"
#include "util/parse_values.hpp"

#include <fcntl.h>

namespace moor::os {

std::string read_kernel_file(const std::string& path)
{
    char text[4096];
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    const ssize_t length = file ? read(file.get(), text, sizeof text) : 0;
    return length > 0 ? std::string(trim({text, static_cast<std::size_t>(length)})) : "";
}

} // namespace moor::os

#include "dpm/name_folder.hpp"

#include "os/descriptor.hpp"
#include "os/random.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cctype>
#include <cstdio>

namespace moor::dpm {
namespace {

// Twice the largest MPI_MAX_PORT_NAME of any ABI.
constexpr std::size_t max_file_size = 2048;

} // namespace

// The rename makes the entry appear atomically. Only the user can read it, since a port name is a secret.
void NameFolder::publish(std::string_view service, std::string_view port_name) const
{
    const std::string path = file_for(service);
    const std::string temporary = fmt::format("{}.{:x}", path, os::random_number());
    const os::Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    const std::string line = std::string(port_name) + "\n";
    if (!file || write(file.get(), line.data(), line.size()) != std::ssize(line) || fsync(file.get()) != 0 ||
        rename(temporary.c_str(), path.c_str()) != 0) {
        const int error = errno;
        unlink(temporary.c_str());
        errno = error;
        fail_system("cannot write {}", path);
    }
}

std::string NameFolder::look_up(std::string_view service) const
{
    const std::string path = file_for(service);
    char text[max_file_size] = {};
    const os::Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!file || read(file.get(), text, sizeof text - 1) < 0) {
        fail_system("cannot read {}", path);
    }
    return std::string(trim(text));
}

void NameFolder::unpublish(std::string_view service, std::string_view port_name) const
{
    if (look_up(service) != trim(port_name)) {
        fail("it is published with another port name");
    }
    if (const std::string path = file_for(service); unlink(path.c_str()) != 0) {
        fail_system("cannot remove {}", path);
    }
}

// Percent-encoding keeps every service name inside the folder.
std::string NameFolder::file_for(std::string_view service) const
{
    std::string path = path_ + "/";
    for (const unsigned char letter : service) {
        const bool is_plain = letter < 128 && (std::isalnum(letter) != 0 || letter == '-' || letter == '_');
        path += is_plain ? std::string(1, letter) : fmt::format("%{:02x}", letter);
    }
    return path + ".port";
}

} // namespace moor::dpm

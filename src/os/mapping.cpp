#include "os/mapping.hpp"

#include "util/error.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

namespace moor::os {

Mapping::Mapping(void* address, Bytes size) : data_(static_cast<std::byte*>(address)), size_(size)
{
    if (address == MAP_FAILED) {
        fail_system("cannot map {} KiB of memory (see ulimit -v)", size / KiB);
    }
}

Mapping::Mapping(Mapping&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0))
{
}

Mapping& Mapping::operator=(Mapping other) noexcept
{
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
}

Mapping::~Mapping()
{
    if (data_ != nullptr) {
        munmap(data_, size_);
    }
}

Mapping Mapping::anonymous(Bytes size)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return {mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0), size};
}

Mapping Mapping::shared(const Descriptor& file)
{
    return whole_file(file, PROT_READ | PROT_WRITE, MAP_SHARED);
}

Mapping Mapping::read_only(const Descriptor& file)
{
    // Pages that are never written stay shared, and old kernels refuse MAP_SHARED for a sealed file.
    return whole_file(file, PROT_READ, MAP_PRIVATE);
}

Mapping Mapping::whole_file(const Descriptor& file, int protection, int sharing)
{
    struct stat status = {};
    if (fstat(file.get(), &status) != 0) {
        fail_system("cannot read the size of the node's shared memory");
    }
    Mapping mapping(mmap(nullptr, status.st_size, protection, sharing, file.get(), 0), status.st_size);
    // A core dump would touch every page of a mostly empty file.
    madvise(mapping.data_, mapping.size_, MADV_DONTDUMP);
    return mapping;
}

void Mapping::grow(Bytes size)
{
    Mapping grown(mremap(data_, size_, size, MREMAP_MAYMOVE), size);
    data_ = std::exchange(grown.data_, nullptr);
    size_ = size;
}

Descriptor create_memfd(Bytes size)
{
    Descriptor file(memfd_create("moor", MFD_CLOEXEC));
    if (!file || ftruncate(file.get(), size) != 0) {
        fail_system("cannot create {} KiB of shared memory (see ulimit -n and -f)", size / KiB);
    }
    return file;
}

std::string read_memfd(const Descriptor& file)
{
    std::string text(std::max<off_t>(lseek(file.get(), 0, SEEK_CUR), 0), '\0');
    text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), 0), 0));
    return text;
}

Descriptor create_sealed_memfd(std::span<const std::byte> contents)
{
    Descriptor file(memfd_create("moor", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file || write(file.get(), contents.data(), contents.size()) != std::ssize(contents) ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
        fail_system("cannot keep {} bytes in shared memory (see ulimit -n and -f)", contents.size());
    }
    return file;
}

} // namespace moor::os

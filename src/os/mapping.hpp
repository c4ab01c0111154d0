// Owns a memory mapping, and creates memfds. Pages cost nothing until they are touched.
#pragma once

#include "os/descriptor.hpp"
#include "util/ids.hpp"

#include <cstddef>
#include <span>
#include <string>

namespace moor::os {

class Mapping {
public:
    Mapping() = default;
    Mapping(Mapping&& other) noexcept;
    Mapping& operator=(Mapping other) noexcept;
    ~Mapping();

    // Private memory, filled with zeros.
    static Mapping anonymous(Bytes size);

    // The whole of a file, shared with the other processes that map it.
    static Mapping shared(const Descriptor& file);

    // The same, for a file that may only be read.
    static Mapping read_only(const Descriptor& file);

    // Enlarges private memory, which may move.
    void grow(Bytes size);

    std::byte* data() const { return data_; }
    Bytes size() const { return size_; }

private:
    Mapping(void* address, Bytes size);
    static Mapping whole_file(const Descriptor& file, int protection, int sharing);

    std::byte* data_ = nullptr;
    Bytes size_ = 0;
};

// A zero-filled memfd. It has no name, so nothing outlives the processes that hold it.
Descriptor create_memfd(Bytes size);

// A memfd with these contents, sealed so that nobody can change it.
Descriptor create_sealed_memfd(std::span<const std::byte> contents);

// All that a child has written to a memfd. It leaves the offset, which the child may share, as it is.
std::string read_memfd(const Descriptor& file);

} // namespace moor::os

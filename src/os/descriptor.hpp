// The owner of a file descriptor.
#pragma once

#include <unistd.h>

#include <utility>

namespace moor::os {

class Descriptor {
public:
    Descriptor() = default;

    // A program that has closed a standard stream may still write to its number, so the file gets another.
    explicit Descriptor(int number)
        : number_(number >= 0 && number <= STDERR_FILENO ? move_past_standard_streams(number) : number)
    {
    }

    Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}

    Descriptor& operator=(Descriptor other) noexcept
    {
        std::swap(number_, other.number_);
        return *this;
    }

    ~Descriptor()
    {
        if (number_ >= 0) {
            ::close(number_);
        }
    }

    explicit operator bool() const { return number_ >= 0; }
    int get() const { return number_; }
    int release() { return std::exchange(number_, -1); }

private:
    static int move_past_standard_streams(int number);

    int number_ = -1;
};

// Fills the places of closed standard streams, before another library opens descriptors of its own.
// Writing to such a stream still fails, and a program that is started still finds it closed.
void reserve_standard_streams();

} // namespace moor::os

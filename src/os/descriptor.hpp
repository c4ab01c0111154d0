// Owns a file descriptor, and closes it.
#pragma once

#include <unistd.h>

#include <utility>

namespace moor::os {

class Descriptor {
public:
    Descriptor() = default;

    // Descriptors 0 to 2 are moved to a higher number, because a program that has closed a standard stream
    // may still write to it.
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

// Opens placeholders for any closed standard streams. Call it before another library opens descriptors of its
// own. A write to such a stream still fails, and after exec the stream is closed again.
void reserve_standard_streams();

struct Pipe {
    Descriptor reader;
    Descriptor writer;
};

// Both ends are close-on-exec. On failure both are empty, and errno is set.
Pipe open_pipe();

} // namespace moor::os

#include "os/random.hpp"

#include "util/error.hpp"

#include <sys/random.h>

namespace moor::os {

std::uint64_t random_number()
{
    std::uint64_t number = 0;
    if (getentropy(&number, sizeof number) != 0) {
        fail_system("cannot draw a random number");
    }
    return number;
}

} // namespace moor::os

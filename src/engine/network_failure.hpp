// What every wait and send throws once the network has failed, if the program wants errors returned.
#pragma once

#include "util/error.hpp"

namespace moor::engine {

class NetworkFailure : public Error {
public:
    using Error::Error;
};

} // namespace moor::engine

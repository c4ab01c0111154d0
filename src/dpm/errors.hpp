// The errors of this folder that the MPI layer gives a particular error class.
#pragma once

#include "coll/exchange.hpp"
#include "util/error.hpp"

#include <string>

namespace moor::dpm {

// A wire-up has failed, and every member of the group throws this. If a LeaderExchange throws one, its code
// reaches all members. Otherwise the code is `no_code`. Codes mean nothing to this folder.
class WireupError : public Error {
public:
    static constexpr int no_code = 0;

    WireupError(int error_code, const std::string& text) : Error(text), code(error_code) {}

    int code;
};

// An internal collective has met another collective's message: the ranks are not all in the same call.
class MismatchError : public Error {
public:
    explicit MismatchError(const coll::Mismatch& found)
        : Error("the ranks disagree on the amount of data"), mismatch(found)
    {
    }

    coll::Mismatch mismatch;
};

// The descriptor that was given to MPI_Comm_join cannot be read or written.
class BadSocketError : public Error {
public:
    using Error::Error;
};

} // namespace moor::dpm

// How a call fails: it throws a Failure, and its entry point hands that to an error handler.
#pragma once

#include "mpi/abi/abi.hpp"
#include "util/error.hpp"

#include <string>

namespace moor::mpi {

// Any other exception counts as MPI_ERR_OTHER, or as MPI_ERR_NO_MEM if it is std::bad_alloc.
class Failure : public Error {
public:
    Failure(int error_code, const std::string& text) : Error(text), code(error_code) {}

    int code; // an error class, or whatever a callback of the program's returned
};

namespace detail {
[[noreturn]] void throw_failure(int code, fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void throw_values(int code, const char* format, Arguments... arguments)
{
    throw_failure(code, format, fmt::make_format_args(arguments...));
}
} // namespace detail

// The entry point puts the call's name in front, so the text starts with the argument and its value:
// reject(MPI_ERR_ARG, "order is {}, which is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN", order).
//
// The arguments go by value, so that a check in the hot path does not force them into memory.
template <class... Arguments>
[[noreturn, gnu::always_inline]] inline void reject(int code, fmt::format_string<Arguments...> format,
                                                    Arguments... arguments)
{
    detail::throw_values(code, fmt::string_view(format).data(), arguments...);
}

} // namespace moor::mpi

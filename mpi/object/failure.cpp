#include "mpi/object/failure.hpp"

namespace moor::mpi {

void detail::throw_failure(int code, fmt::string_view format, fmt::format_args arguments)
{
    throw Failure(code, fmt::vformat(format, arguments));
}

} // namespace moor::mpi

// The exception that one-sided calls throw.
#pragma once

#include "util/error.hpp"

namespace moor::rma {

class Fault : public Error {
public:
    enum class Kind { range, epoch, memory, sharing, attachment, interrupted };

    Fault(Kind what, const std::string& text) : Error(text), kind(what) {}

    Kind kind;
};

template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void
throw_fault(Fault::Kind kind, fmt::format_string<Arguments...> format, Arguments... arguments)
{
    throw Fault(kind, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

} // namespace moor::rma

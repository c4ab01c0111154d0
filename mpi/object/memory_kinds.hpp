// The kinds of memory that buffers may be in, as the info keys of MPI 4.1 request, report and assert them. A
// list is like "mpi,system,cuda:device", where what follows a colon is a *restrictor*.
#pragma once

#include "mpi/object/info.hpp"

namespace moor::mpi {

class Session;

constexpr std::string_view memory_kinds_key = "mpi_memory_alloc_kinds";
constexpr std::string_view asserted_kinds_key = "mpi_assert_memory_alloc_kinds";

// The kinds for a new session or for MPI_Init: mpi, system, and those that Moor supports of the ones that
// `info` requests, or else the launcher. A request for cuda loads the driver. `info` may be null.
std::string grant_memory_kinds(const Info* info);

// MPI_Init sets them once.
std::string& world_memory_kinds();

// Those of all objects that derive from the session, or from MPI_Init if it is null.
const std::string& memory_kinds_of(const Session* session);

// The assertion in `info`, which may be null, for such an object. None if it lists a kind that the object
// does not support, since the standard has it ignored then.
std::optional<std::string_view> asserted_memory_kinds(const Info* info, const Session* session);

} // namespace moor::mpi

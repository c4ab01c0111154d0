// How a file stores the program's values: as in memory, in external32, or as the program's own functions say.
#pragma once

#include "io/access.hpp"
#include "mpi/object/datatype.hpp"

#include <variant>

namespace moor::mpi {

struct Representation {
    // A null function leaves the bytes as they are.
    using Converter = std::variant<MPI_Datarep_conversion_function*, MPI_Datarep_conversion_function_c*>;

    // Representations last as long as the process. Both functions throw a Failure for an unusable name.
    static const Representation& named(std::string_view name);
    static void add(Representation representation);

    // Where the datatype's values lie in a file. Displacements that were given in bytes stay as they are.
    Ref<const datatype::Layout> stored_layout(Datatype& type) const;

    // Null if the data needs no conversion.
    std::unique_ptr<io::Conversion> conversion(io::Direction direction, std::byte* origin, Count count,
                                               Datatype& type) const;

    std::string name;
    bool is_external32 = false;

    // Set only in a user-defined representation.
    MPI_Datarep_extent_function* extent = nullptr;
    Converter read = {};
    Converter write = {};
    void* extra_state = nullptr;
};

} // namespace moor::mpi

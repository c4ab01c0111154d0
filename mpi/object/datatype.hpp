// A datatype: a layout, and what the program may ask about it besides.
#pragma once

#include "datatype/layout.hpp"
#include "mpi/object/attributes.hpp"

#include <string>
#include <vector>

namespace moor::mpi {

class Datatype;

// The call that made a datatype, in the form in which MPI_Type_get_contents gives it back.
struct TypeContents {
    int combiner = MPI_COMBINER_NAMED;
    std::vector<int> integers;
    std::vector<Count> addresses;
    std::vector<Count> large_counts;
    std::vector<Ref<Datatype>> datatypes;
};

class Datatype : public Object {
public:
    using Handle = MPI_Datatype;
    static constexpr Handle null_handle = MPI_DATATYPE_NULL;
    static constexpr int error_class = MPI_ERR_TYPE;
    static constexpr const char* noun = "datatype";
    static void define_predefined();

    // Walking and destroying a datatype recurse once for each level.
    static constexpr int deepest_nesting = 10'000;

    Datatype(Ref<const datatype::Layout> layout, TypeContents contents);

    const datatype::Layout& layout() const { return *layout_; }
    const TypeContents& contents() const { return contents_; }

    // The layout is final from the start, so committing only permits communication.
    bool is_committed() const { return is_committed_; }
    void commit() { is_committed_ = true; }

    // Whether the datatype is predefined or comes from MPI_Type_create_f90_*. Those cannot be freed.
    bool is_permanent() const
    {
        return contents_.datatypes.empty() && contents_.combiner != MPI_COMBINER_STRUCT;
    }

    // Its name or else its handle, for messages.
    std::string label() const;

private:
    Ref<const datatype::Layout> layout_;
    bool is_committed_ = false;
    int nesting_ = 0;
    TypeContents contents_;

public:
    std::string name;
    Attributes attributes;
};

} // namespace moor::mpi

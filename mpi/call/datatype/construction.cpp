// The calls that make and free derived datatypes.
#include "mpi/generated/datatype.hpp"
#include "mpi/object/events.hpp"
#include "mpi/object/type_contents.hpp"

namespace moor::mpi {
namespace {

using Counts = std::span<const Count>;

// Records a constructor's arguments in the order in which they are declared, and makes the datatype.
class Construction {
public:
    Construction(int combiner, bool large) : large_(large) { contents_.combiner = combiner; }

    Construction& integers(std::span<const int> values) { return note(contents_.integers, values); }
    Construction& integer(int value) { return integers({&value, 1}); }

    // The _c form has an MPI_Count where the other has an int or an MPI_Aint.
    Construction& counts(Counts values)
    {
        return large_ ? note(contents_.large_counts, values) : note(contents_.integers, values);
    }
    Construction& count(Count value) { return counts({&value, 1}); }

    Construction& addresses(Counts values)
    {
        return note(large_ ? contents_.large_counts : contents_.addresses, values);
    }
    Construction& address(Count value) { return addresses({&value, 1}); }

    Ref<Datatype> finish(std::span<Datatype* const> parts)
    {
        note(contents_.datatypes, parts);
        Ref<const datatype::Layout> layout =
            build_layout(contents_, [](Datatype& part) -> const datatype::Layout& { return part.layout(); });
        return make_ref<Datatype>(std::move(layout), std::move(contents_));
    }

    Ref<Datatype> finish(Datatype& old)
    {
        Datatype* const parts[] = {&old};
        return finish(parts);
    }

private:
    template <class Stored, class Given>
    Construction& note(std::vector<Stored>& list, std::span<Given> values)
    {
        list.insert(list.end(), values.begin(), values.end());
        return *this;
    }

    bool large_;
    TypeContents contents_;
};

void check_block_length(Count length)
{
    if (length < 0) {
        reject(MPI_ERR_ARG, "blocklength is {}, which is negative", length);
    }
}

void check_block_lengths(Counts lengths)
{
    for (std::size_t i = 0; i < lengths.size(); i++) {
        if (lengths[i] < 0) {
            reject(MPI_ERR_ARG, "array_of_blocklengths[{}] is {}, which is negative", i, lengths[i]);
        }
    }
}

void check_dimensions(int ndims)
{
    if (ndims == 0) {
        reject(MPI_ERR_ARG, "ndims is 0, but an array has at least one dimension");
    }
}

} // namespace

void call::type_contiguous(Count count, Datatype& old, Ref<Datatype>& made, bool large)
{
    made = Construction(MPI_COMBINER_CONTIGUOUS, large).count(count).finish(old);
}

void call::type_vector(Count count, Count length, Count stride, Datatype& old, Ref<Datatype>& made,
                       bool large)
{
    check_block_length(length);
    made = Construction(MPI_COMBINER_VECTOR, large).count(count).count(length).count(stride).finish(old);
}

void call::type_create_hvector(Count count, Count length, Count stride, Datatype& old, Ref<Datatype>& made,
                               bool large)
{
    check_block_length(length);
    made = Construction(MPI_COMBINER_HVECTOR, large).count(count).count(length).address(stride).finish(old);
}

void call::type_indexed(Count count, std::vector<Count> lengths, std::vector<Count> displacements,
                        Datatype& old, Ref<Datatype>& made, bool large)
{
    check_block_lengths(lengths);
    Construction construction(MPI_COMBINER_INDEXED, large);
    made = construction.count(count).counts(lengths).counts(displacements).finish(old);
}

void call::type_create_hindexed(Count count, std::vector<Count> lengths, std::vector<Count> displacements,
                                Datatype& old, Ref<Datatype>& made, bool large)
{
    check_block_lengths(lengths);
    Construction construction(MPI_COMBINER_HINDEXED, large);
    made = construction.count(count).counts(lengths).addresses(displacements).finish(old);
}

void call::type_create_indexed_block(Count count, Count length, std::vector<Count> displacements,
                                     Datatype& old, Ref<Datatype>& made, bool large)
{
    check_block_length(length);
    Construction construction(MPI_COMBINER_INDEXED_BLOCK, large);
    made = construction.count(count).count(length).counts(displacements).finish(old);
}

void call::type_create_hindexed_block(Count count, Count length, std::vector<Count> displacements,
                                      Datatype& old, Ref<Datatype>& made, bool large)
{
    check_block_length(length);
    Construction construction(MPI_COMBINER_HINDEXED_BLOCK, large);
    made = construction.count(count).count(length).addresses(displacements).finish(old);
}

void call::type_create_struct(Count count, std::vector<Count> lengths, std::vector<Count> displacements,
                              std::vector<Datatype*> parts, Ref<Datatype>& made, bool large)
{
    check_block_lengths(lengths);
    Construction construction(MPI_COMBINER_STRUCT, large);
    made = construction.count(count).counts(lengths).addresses(displacements).finish(parts);
}

void call::type_create_subarray(int ndims, std::vector<Count> sizes, std::vector<Count> subsizes,
                                std::vector<Count> starts, int order, Datatype& old, Ref<Datatype>& made,
                                bool large)
{
    check_dimensions(ndims);
    Construction construction(MPI_COMBINER_SUBARRAY, large);
    construction.integer(ndims).counts(sizes).counts(subsizes).counts(starts);
    made = construction.integer(order).finish(old);
}

void call::type_create_darray(int size, int rank, int ndims, std::vector<Count> sizes,
                              std::span<const int> distributions, std::span<const int> arguments,
                              std::span<const int> grid, int order, Datatype& old, Ref<Datatype>& made,
                              bool large)
{
    check_dimensions(ndims);
    if (rank < 0 || rank >= size) {
        reject(MPI_ERR_RANK, "rank is {}, but size is {}", rank, size);
    }
    Construction construction(MPI_COMBINER_DARRAY, large);
    construction.integer(size).integer(rank).integer(ndims).counts(sizes);
    made = construction.integers(distributions).integers(arguments).integers(grid).integer(order).finish(old);
}

void call::type_create_resized(Datatype& old, Count lower_bound, Count extent, Ref<Datatype>& made,
                               bool large)
{
    made = Construction(MPI_COMBINER_RESIZED, large).address(lower_bound).address(extent).finish(old);
}

void call::type_dup(Datatype& old, Ref<Datatype>& made)
{
    made = Construction(MPI_COMBINER_DUP, false).finish(old);
    if (old.is_committed()) {
        made->commit();
    }
    copy_attributes(old, *made);
}

void call::type_commit(Datatype& type)
{
    if (!type.is_committed()) {
        type.commit();
        const datatype::Layout& layout = type.layout();
        tool::raise_event(tool::Event::datatype_commit,
                          {layout.size(), layout.extent(), layout.is_contiguous()});
    }
}

void call::type_free(Datatype& type)
{
    if (type.is_permanent()) {
        reject(MPI_ERR_TYPE, "datatype is {}, which is predefined and cannot be freed", type.label());
    }
    // MPI_Type_get_contents gives out more copies of the handle.
    if (type.is_last_copy()) {
        delete_attributes(type);
    }
}

} // namespace moor::mpi

// The calls that make and free derived datatypes.
#include "datatype/construct.hpp"
#include "mpi/generated/datatype.hpp"
#include "mpi/object/events.hpp"

#include <algorithm>

namespace moor::mpi {
namespace {

using datatype::checked_product;
using datatype::Selection;
using Counts = std::span<const Count>;

// Notes a constructor's arguments in the order in which they are declared, and makes the datatype.
class Construction {
public:
    Construction(int combiner, bool large) : large_(large) { recipe_.combiner = combiner; }

    Construction& integers(std::span<const int> values) { return note(recipe_.integers, values); }
    Construction& integer(int value) { return integers({&value, 1}); }

    // The _c form has an MPI_Count where the other has an int or an MPI_Aint.
    Construction& counts(Counts values)
    {
        return large_ ? note(recipe_.large_counts, values) : note(recipe_.integers, values);
    }
    Construction& count(Count value) { return counts({&value, 1}); }

    Construction& addresses(Counts values)
    {
        return note(large_ ? recipe_.large_counts : recipe_.addresses, values);
    }
    Construction& address(Count value) { return addresses({&value, 1}); }

    template <class MakeLayout>
    Ref<Datatype> finish(std::span<Datatype* const> parts, MakeLayout make_layout)
    {
        note(recipe_.datatypes, parts);
        try {
            return make_ref<Datatype>(make_layout(), std::move(recipe_));
        } catch (const datatype::Overflow& overflow) {
            throw Failure(MPI_ERR_VALUE_TOO_LARGE, overflow.what());
        }
    }

    template <class MakeLayout>
    Ref<Datatype> finish(Datatype& old, MakeLayout make_layout)
    {
        Datatype* const parts[] = {&old};
        return finish(parts, make_layout);
    }

private:
    template <class Stored, class Given>
    Construction& note(std::vector<Stored>& list, std::span<Given> values)
    {
        list.insert(list.end(), values.begin(), values.end());
        return *this;
    }

    bool large_;
    Recipe recipe_;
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

// One length stands for every block. The displacements are in units of `unit` bytes.
Ref<const datatype::Layout> indexed_layout(const Datatype& old, Counts lengths, Counts displacements,
                                           Bytes unit)
{
    datatype::Composer composer;
    for (std::size_t i = 0; i < displacements.size(); i++) {
        composer.add(old.layout(), lengths[lengths.size() == 1 ? 0 : i],
                     checked_product(displacements[i], unit));
    }
    return composer.finish();
}

void check_element(const char* array, std::size_t index, Count value, Count lowest, Count highest)
{
    if (value < lowest) {
        reject(MPI_ERR_ARG, "{}[{}] is {}, but must be at least {}", array, index, value, lowest);
    }
    if (value > highest) {
        reject(MPI_ERR_ARG, "{}[{}] is {}, but must be at most {}", array, index, value, highest);
    }
}

Ref<Datatype> finish_array(Construction& construction, Datatype& old, std::vector<Selection> dimensions,
                           int order)
{
    if (order == MPI_ORDER_C) {
        std::reverse(dimensions.begin(), dimensions.end());
    } else if (order != MPI_ORDER_FORTRAN) {
        reject(MPI_ERR_ARG, "order is {}, which is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN", order);
    }
    return construction.integer(order).finish(old,
                                              [&] { return datatype::array_part(old.layout(), dimensions); });
}

void check_dimensions(int ndims)
{
    if (ndims == 0) {
        reject(MPI_ERR_ARG, "ndims is 0, but an array has at least one dimension");
    }
}

// What process `place` of `processes` owns of one dimension.
Selection distribute(std::size_t dimension, Count size, int distribution, int argument, Count processes,
                     Count place)
{
    if (distribution == MPI_DISTRIBUTE_NONE) {
        check_element("array_of_psizes", dimension, processes, 1, 1);
        return {.size = size, .block = size};
    }

    const bool is_default = argument == MPI_DISTRIBUTE_DFLT_DARG;
    if (distribution == MPI_DISTRIBUTE_BLOCK) {
        const Count share = size / processes + (size % processes != 0 ? 1 : 0);
        const Count block = is_default ? share : argument;
        check_element("array_of_dargs", dimension, block, share, INT64_MAX);
        return {
            .size = size, .start = block != 0 && place > size / block ? size : place * block, .block = block};
    }
    if (distribution == MPI_DISTRIBUTE_CYCLIC) {
        const Count block = is_default ? 1 : argument;
        check_element("array_of_dargs", dimension, block, 1, INT64_MAX);
        return {.size = size, .start = place * block, .block = block, .period = processes * block};
    }
    reject(MPI_ERR_ARG,
           "array_of_distribs[{}] is {}, which is none of MPI_DISTRIBUTE_BLOCK, _CYCLIC and _NONE", dimension,
           distribution);
}

} // namespace

void call::type_contiguous(Count count, Datatype& old, Ref<Datatype>& made, bool large)
{
    made = Construction(MPI_COMBINER_CONTIGUOUS, large).count(count).finish(old, [&] {
        return datatype::contiguous(old.layout(), count);
    });
}

void call::type_vector(Count count, Count length, Count stride, Datatype& old, Ref<Datatype>& made,
                       bool large)
{
    check_block_length(length);
    made = Construction(MPI_COMBINER_VECTOR, large).count(count).count(length).count(stride).finish(old, [&] {
        return datatype::strided(old.layout(), count, length, checked_product(stride, old.layout().extent()));
    });
}

void call::type_create_hvector(Count count, Count length, Count stride, Datatype& old, Ref<Datatype>& made,
                               bool large)
{
    check_block_length(length);
    made =
        Construction(MPI_COMBINER_HVECTOR, large).count(count).count(length).address(stride).finish(old, [&] {
            return datatype::strided(old.layout(), count, length, stride);
        });
}

void call::type_indexed(Count count, std::vector<Count> lengths, std::vector<Count> displacements,
                        Datatype& old, Ref<Datatype>& made, bool large)
{
    check_block_lengths(lengths);
    Construction construction(MPI_COMBINER_INDEXED, large);
    construction.count(count).counts(lengths).counts(displacements);
    made = construction.finish(
        old, [&] { return indexed_layout(old, lengths, displacements, old.layout().extent()); });
}

void call::type_create_hindexed(Count count, std::vector<Count> lengths, std::vector<Count> displacements,
                                Datatype& old, Ref<Datatype>& made, bool large)
{
    check_block_lengths(lengths);
    Construction construction(MPI_COMBINER_HINDEXED, large);
    construction.count(count).counts(lengths).addresses(displacements);
    made = construction.finish(old, [&] { return indexed_layout(old, lengths, displacements, 1); });
}

void call::type_create_indexed_block(Count count, Count length, std::vector<Count> displacements,
                                     Datatype& old, Ref<Datatype>& made, bool large)
{
    check_block_length(length);
    Construction construction(MPI_COMBINER_INDEXED_BLOCK, large);
    construction.count(count).count(length).counts(displacements);
    made = construction.finish(old, [&] {
        return indexed_layout(old, {&length, 1}, displacements, old.layout().extent());
    });
}

void call::type_create_hindexed_block(Count count, Count length, std::vector<Count> displacements,
                                      Datatype& old, Ref<Datatype>& made, bool large)
{
    check_block_length(length);
    Construction construction(MPI_COMBINER_HINDEXED_BLOCK, large);
    construction.count(count).count(length).addresses(displacements);
    made = construction.finish(old, [&] { return indexed_layout(old, {&length, 1}, displacements, 1); });
}

void call::type_create_struct(Count count, std::vector<Count> lengths, std::vector<Count> displacements,
                              std::vector<Datatype*> parts, Ref<Datatype>& made, bool large)
{
    check_block_lengths(lengths);
    Construction construction(MPI_COMBINER_STRUCT, large);
    construction.count(count).counts(lengths).addresses(displacements);
    made = construction.finish(parts, [&] {
        datatype::Composer composer;
        for (Count i = 0; i < count; i++) {
            composer.add(parts[i]->layout(), lengths[i], displacements[i]);
        }
        return composer.finish_struct();
    });
}

// An empty part is allowed, as in MPICH, for ranks that have nothing to write.
void call::type_create_subarray(int ndims, std::vector<Count> sizes, std::vector<Count> subsizes,
                                std::vector<Count> starts, int order, Datatype& old, Ref<Datatype>& made,
                                bool large)
{
    check_dimensions(ndims);
    std::vector<Selection> dimensions;
    for (std::size_t i = 0; i < sizes.size(); i++) {
        check_element("array_of_sizes", i, sizes[i], 0, INT64_MAX);
        check_element("array_of_subsizes", i, subsizes[i], 0, sizes[i]);
        check_element("array_of_starts", i, starts[i], 0, sizes[i] - subsizes[i]);
        dimensions.push_back({.size = sizes[i], .start = starts[i], .block = subsizes[i]});
    }

    Construction construction(MPI_COMBINER_SUBARRAY, large);
    construction.integer(ndims).counts(sizes).counts(subsizes).counts(starts);
    made = finish_array(construction, old, std::move(dimensions), order);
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

    // The grid of processes is in row-major order, whatever the array's.
    std::vector<Selection> dimensions(ndims);
    Count processes = 1;
    for (std::size_t i = ndims; i-- > 0 && processes <= size;) {
        check_element("array_of_gsizes", i, sizes[i], 0, INT64_MAX);
        check_element("array_of_psizes", i, grid[i], 1, size);
        dimensions[i] =
            distribute(i, sizes[i], distributions[i], arguments[i], grid[i], rank / processes % grid[i]);
        processes *= grid[i];
    }
    if (processes != size) {
        reject(MPI_ERR_ARG, "size is {}, which is not the product of array_of_psizes", size);
    }

    Construction construction(MPI_COMBINER_DARRAY, large);
    construction.integer(size).integer(rank).integer(ndims).counts(sizes);
    construction.integers(distributions).integers(arguments).integers(grid);
    made = finish_array(construction, old, std::move(dimensions), order);
}

void call::type_create_resized(Datatype& old, Count lower_bound, Count extent, Ref<Datatype>& made,
                               bool large)
{
    made = Construction(MPI_COMBINER_RESIZED, large).address(lower_bound).address(extent).finish(old, [&] {
        return datatype::resized(old.layout(), lower_bound, extent);
    });
}

void call::type_dup(Datatype& old, Ref<Datatype>& made)
{
    made = Construction(MPI_COMBINER_DUP, false).finish(old, [&] { return &old.layout(); });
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

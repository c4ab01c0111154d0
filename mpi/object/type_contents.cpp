#include "mpi/object/type_contents.hpp"

#include "datatype/construct.hpp"
#include "mpi/object/failure.hpp"

#include <algorithm>

namespace moor::mpi {
namespace {

using datatype::checked_product;
using datatype::DimensionSlice;
using datatype::Layout;
using Numbers = std::vector<Count>;

// Gives a constructor's arguments back in the order in which they are declared.
class ContentsReader {
public:
    explicit ContentsReader(const TypeContents& contents)
        : integers_(contents.integers),
          addresses_(contents.addresses),
          large_counts_(contents.large_counts),
          large_(!large_counts_.empty())
    {
    }

    Numbers integers(Count length) { return take(integers_, length); }
    Numbers counts(Count length) { return large_ ? take(large_counts_, length) : integers(length); }
    Numbers addresses(Count length) { return take(large_ ? large_counts_ : addresses_, length); }

    Count integer() { return integers(1).front(); }
    Count count() { return counts(1).front(); }
    Count address() { return addresses(1).front(); }

private:
    template <class Number>
    static Numbers take(std::span<const Number>& list, Count length)
    {
        const std::span<const Number> taken = list.first(length);
        list = list.subspan(length);
        return {taken.begin(), taken.end()};
    }

    std::span<const int> integers_;
    std::span<const Count> addresses_;
    std::span<const Count> large_counts_;
    bool large_;
};

Ref<const Layout> strided_layout(ContentsReader& reader, const Layout& old, bool is_in_bytes)
{
    const Count count = reader.count();
    const Count length = reader.count();
    return datatype::strided(old, count, length,
                             is_in_bytes ? reader.address() : checked_product(reader.count(), old.extent()));
}

Ref<const Layout> indexed_layout(ContentsReader& reader, const Layout& old, bool has_one_length,
                                 bool is_in_bytes)
{
    const Count count = reader.count();
    const Numbers lengths = reader.counts(has_one_length ? 1 : count);
    const Numbers displacements = is_in_bytes ? reader.addresses(count) : reader.counts(count);
    datatype::LayoutBuilder composer;
    for (Count i = 0; i < count; i++) {
        composer.add(old, lengths[has_one_length ? 0 : i],
                     checked_product(displacements[i], is_in_bytes ? 1 : old.extent()));
    }
    return composer.finish();
}

Ref<const Layout> struct_layout(ContentsReader& reader, const std::vector<const Layout*>& parts)
{
    const Count count = reader.count();
    const Numbers lengths = reader.counts(count);
    const Numbers displacements = reader.addresses(count);
    datatype::LayoutBuilder composer;
    for (Count i = 0; i < count; i++) {
        composer.add(*parts[i], lengths[i], displacements[i]);
    }
    return composer.finish_struct();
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

Ref<const Layout> array_layout(const Layout& old, std::vector<DimensionSlice> dimensions, Count order)
{
    if (order == MPI_ORDER_C) {
        std::reverse(dimensions.begin(), dimensions.end());
    } else if (order != MPI_ORDER_FORTRAN) {
        reject(MPI_ERR_ARG, "order is {}, which is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN", order);
    }
    return datatype::array_section(old, dimensions);
}

// An empty part is allowed, as in MPICH, for ranks that have nothing to write.
Ref<const Layout> subarray_layout(ContentsReader& reader, const Layout& old)
{
    const Count ndims = reader.integer();
    const Numbers sizes = reader.counts(ndims);
    const Numbers subsizes = reader.counts(ndims);
    const Numbers starts = reader.counts(ndims);
    std::vector<DimensionSlice> dimensions;
    for (std::size_t i = 0; i < sizes.size(); i++) {
        check_element("array_of_sizes", i, sizes[i], 0, INT64_MAX);
        check_element("array_of_subsizes", i, subsizes[i], 0, sizes[i]);
        check_element("array_of_starts", i, starts[i], 0, sizes[i] - subsizes[i]);
        dimensions.push_back({.size = sizes[i], .start = starts[i], .block = subsizes[i]});
    }
    return array_layout(old, std::move(dimensions), reader.integer());
}

// What process `place` of `processes` owns of one dimension.
DimensionSlice distribute(std::size_t dimension, Count size, Count distribution, Count argument,
                          Count processes, Count place)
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

// The grid of processes is in row-major order, whatever the array's.
Ref<const Layout> darray_layout(ContentsReader& reader, const Layout& old)
{
    const Count size = reader.integer();
    const Count rank = reader.integer();
    const Count ndims = reader.integer();
    const Numbers sizes = reader.counts(ndims);
    const Numbers distributions = reader.integers(ndims);
    const Numbers arguments = reader.integers(ndims);
    const Numbers grid = reader.integers(ndims);

    std::vector<DimensionSlice> dimensions(ndims);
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
    return array_layout(old, std::move(dimensions), reader.integer());
}

Ref<const Layout> layout_from(const TypeContents& contents, const std::vector<const Layout*>& parts)
{
    ContentsReader reader(contents);
    switch (const int combiner = contents.combiner) {
    case MPI_COMBINER_CONTIGUOUS:
        return datatype::contiguous(*parts[0], reader.count());
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        return strided_layout(reader, *parts[0], combiner == MPI_COMBINER_HVECTOR);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
        return indexed_layout(reader, *parts[0], false, combiner == MPI_COMBINER_HINDEXED);
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
        return indexed_layout(reader, *parts[0], true, combiner == MPI_COMBINER_HINDEXED_BLOCK);
    case MPI_COMBINER_STRUCT:
        return struct_layout(reader, parts);
    case MPI_COMBINER_SUBARRAY:
        return subarray_layout(reader, *parts[0]);
    case MPI_COMBINER_DARRAY:
        return darray_layout(reader, *parts[0]);
    case MPI_COMBINER_RESIZED: {
        const Numbers bounds = reader.addresses(2);
        return datatype::resized(*parts[0], bounds[0], bounds[1]);
    }
    default:
        return parts[0];
    }
}

} // namespace

Ref<const Layout> build_layout(const TypeContents& contents,
                               const std::function<const Layout&(Datatype&)>& layout_of_part)
{
    std::vector<const Layout*> parts;
    parts.reserve(contents.datatypes.size());
    for (const Ref<Datatype>& part : contents.datatypes) {
        parts.push_back(&layout_of_part(*part));
    }
    try {
        return layout_from(contents, parts);
    } catch (const datatype::Overflow& overflow) {
        throw Failure(MPI_ERR_VALUE_TOO_LARGE, overflow.what());
    }
}

} // namespace moor::mpi

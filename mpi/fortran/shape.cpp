#include "mpi/fortran/shape.hpp"

namespace moor::fortran {
namespace {

// 0 for a datatype whose items extend outside their own extents.
MPI_Aint self_contained_extent(MPI_Datatype item)
{
    MPI_Aint lower_bound = 0;
    MPI_Aint extent = 0;
    MPI_Aint start = 0;
    MPI_Aint length = 0;
    const bool is_known = PMPI_Type_get_extent(item, &lower_bound, &extent) == MPI_SUCCESS &&
                          PMPI_Type_get_true_extent(item, &start, &length) == MPI_SUCCESS;
    return is_known && start >= 0 && start + length <= extent ? extent : 0;
}

} // namespace

std::ptrdiff_t Descriptor::stride_in_bytes(int dimension) const
{
    const std::size_t unit = version == with_strides_in_bytes ? 1 : element_size;
    return dimensions[dimension].stride * static_cast<std::ptrdiff_t>(unit);
}

// An empty array counts, and so does an assumed-size one, whose last extent is negative.
bool is_contiguous(const Descriptor& array)
{
    bool has_gaps = false;
    auto bytes = static_cast<std::ptrdiff_t>(array.element_size);
    for (int i = 0; i < array.rank; i++) {
        const Descriptor::Dimension& dimension = array.dimensions[i];
        if (dimension.extent() <= 0) {
            return true;
        }
        has_gaps |= dimension.extent() > 1 && array.stride_in_bytes(i) != bytes;
        bytes *= dimension.extent();
    }
    return !has_gaps || array.element_size == 0;
}

Shape::Shape(const Descriptor& array)
    : first_(static_cast<char*>(array.first_element)), run_(static_cast<MPI_Aint>(array.element_size))
{
    for (int i = 0; i < array.rank; i++) {
        const Level level = {array.dimensions[i].extent(), array.stride_in_bytes(i)};
        if (levels_.empty() && level.stride == run_) {
            run_ *= level.count;
        } else if (level.count > 1) {
            levels_.push_back(level);
        }
    }
}

MPI_Aint Shape::size() const
{
    MPI_Aint size = run_;
    for (const Level& level : levels_) {
        size *= level.count;
    }
    return size;
}

void Shape::copy(char* contiguous, MPII_Section_direction direction, bool is_in_hook) const
{
    const MPII_Section section = {first_, run_, levels_.data(), levels_.size()};
    MPII_Section_copy(&section, contiguous, direction, is_in_hook);
}

// Write `count` with one digit for each level. Each digit is then a number of whole steps of its level.
MPI_Datatype Shape::describe(MPI_Count count, MPI_Datatype item) const
{
    const MPI_Aint extent = self_contained_extent(item);
    if (extent == 0 || run_ % extent != 0 || count > size() / extent) {
        return MPI_DATATYPE_NULL;
    }
    std::vector<Level> levels = {{run_ / extent, extent}};
    levels.insert(levels.end(), levels_.begin(), levels_.end());

    std::vector<MPI_Datatype> steps = {item};
    MPI_Count items_in_step = 1;
    for (std::size_t i = 0; i + 1 < levels.size(); i++) {
        MPI_Datatype step = MPI_DATATYPE_NULL;
        PMPI_Type_create_hvector_c(levels[i].count, 1, levels[i].stride, steps[i], &step);
        steps.push_back(step);
        items_in_step *= levels[i].count;
    }

    std::vector<MPI_Datatype> parts;
    std::vector<MPI_Aint> offsets;
    MPI_Aint offset = 0;
    for (std::size_t i = levels.size(); count > 0 && i-- > 0;) {
        if (const MPI_Count digit = count / items_in_step; digit > 0) {
            PMPI_Type_create_hvector_c(digit, 1, levels[i].stride, steps[i], &parts.emplace_back());
            offsets.push_back(offset);
            offset += digit * levels[i].stride;
        }
        count %= items_in_step;
        items_in_step /= i > 0 ? levels[i - 1].count : 1;
    }

    MPI_Datatype whole = MPI_DATATYPE_NULL;
    const std::vector<int> ones(parts.size(), 1);
    PMPI_Type_create_struct(static_cast<int>(parts.size()), ones.data(), offsets.data(), parts.data(),
                            &whole);
    PMPI_Type_commit(&whole);
    parts.insert(parts.end(), steps.begin() + 1, steps.end());
    for (MPI_Datatype& part : parts) {
        PMPI_Type_free(&part);
    }
    return whole;
}

} // namespace moor::fortran

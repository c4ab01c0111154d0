// Cartesian topologies.
#include "mpi/call/topology/topology.hpp"
#include "mpi/generated/topology.hpp"

#include <algorithm>
#include <cmath>

namespace moor::mpi {
namespace {

// Finds the factors of a number, largest first, whose largest and smallest are closest together.
class FactorSearch {
public:
    FactorSearch(int product, int count)
    {
        for (int divisor = 1; divisor <= product / divisor; divisor++) {
            if (product % divisor == 0) {
                divisors_.push_back(divisor);
                divisors_.push_back(product / divisor);
            }
        }
        std::sort(divisors_.begin(), divisors_.end());
        divisors_.erase(std::unique(divisors_.begin(), divisors_.end()), divisors_.end());

        // An int has at most 30 prime factors, so any further dimensions are all 1.
        search(product, std::min(count, 31), product);
        best_.resize(count, 1);
    }

    const std::vector<int>& factors() const { return best_; }

private:
    // Tries each way to make `product` of `count` more factors, none above `limit`.
    void search(int product, int count, int limit)
    {
        if (product == 1) {
            consider(count);
            return;
        }
        if (count == 0) {
            return;
        }
        // The next factor is at least the geometric mean, and the last is at most that.
        constexpr double rounding = 1e-6;
        const double mean = std::pow(product, 1.0 / count);
        for (const int factor : divisors_) {
            const int largest = chosen_.empty() ? factor : chosen_.front();
            if (factor > limit || largest - static_cast<int>(mean + rounding) > best_spread_) {
                break;
            }
            if (factor > 1 && factor >= mean - rounding && product % factor == 0) {
                chosen_.push_back(factor);
                search(product / factor, count - 1, factor);
                chosen_.pop_back();
            }
        }
    }

    // A tie goes to the one whose smallest factors are larger.
    void consider(int ones)
    {
        std::vector<int> factors = chosen_;
        factors.insert(factors.end(), ones, 1);
        const int spread = factors.empty() ? 0 : factors.front() - factors.back();
        const bool wins_tie =
            std::lexicographical_compare(best_.rbegin(), best_.rend(), factors.rbegin(), factors.rend());
        if (spread < best_spread_ || (spread == best_spread_ && wins_tie)) {
            best_spread_ = spread;
            best_ = std::move(factors);
        }
    }

    std::vector<int> divisors_;
    std::vector<int> chosen_;
    std::vector<int> best_;
    int best_spread_ = INT_MAX;
};

void check_ndims(int ndims)
{
    if (ndims < 0) {
        reject(MPI_ERR_DIMS, "ndims is {}, which is negative", ndims);
    }
}

Rank grid_size(const Communicator& comm, int ndims, const Array<const int>& dims)
{
    comm.require_intra();
    check_ndims(ndims);
    Count size = 1;
    int dimension = 0;
    for (const int extent : dims.first(ndims)) {
        if (extent <= 0) {
            reject(MPI_ERR_DIMS, "dims[{}] is {}, which is not positive", dimension, extent);
        }
        size *= extent;
        if (size > comm.size()) {
            reject(MPI_ERR_ARG, "dims make a grid of at least {} ranks, but the communicator has {}", size,
                   comm.size());
        }
        dimension++;
    }
    return static_cast<Rank>(size);
}

std::vector<int> coordinates_of(const Topology& grid, Rank rank)
{
    std::vector<int> coordinates(grid.extents.size());
    for (std::size_t dimension = coordinates.size(); dimension-- > 0;) {
        coordinates[dimension] = rank % grid.extents[dimension];
        rank /= grid.extents[dimension];
    }
    return coordinates;
}

// Nothing if it is beyond the edge of a dimension that does not wrap.
std::optional<int> wrap_coordinate(const Topology& grid, std::size_t dimension, Count coordinate)
{
    const int extent = grid.extents[dimension];
    if (grid.periods[dimension] == 0 && (coordinate < 0 || coordinate >= extent)) {
        return std::nullopt;
    }
    return static_cast<int>((coordinate % extent + extent) % extent);
}

// `stride` is how far apart the ranks of neighbours in that dimension are.
std::optional<Rank> shifted(const Topology& grid, Rank rank, std::size_t dimension, Rank stride,
                            Count distance)
{
    const int here = rank / stride % grid.extents[dimension];
    const std::optional<int> there = wrap_coordinate(grid, dimension, here + distance);
    return there ? std::optional(rank + (*there - here) * stride) : std::nullopt;
}

void attach_grid(Communicator& comm, std::vector<int> extents, std::vector<int> periods)
{
    const auto grid = make_ref<Topology>(MPI_CART);
    grid->extents = std::move(extents);
    grid->periods = std::move(periods);

    Rank stride = comm.size();
    for (std::size_t dimension = 0; dimension < grid->extents.size(); dimension++) {
        stride /= grid->extents[dimension];
        for (const int distance : {-1, 1}) {
            const auto neighbour = shifted(*grid, comm.rank(), dimension, stride, distance);
            grid->neighbourhood.sources.push_back(neighbour.value_or(coll::Neighbourhood::proc_null));
        }
    }
    grid->neighbourhood.destinations = grid->neighbourhood.sources;
    grid->neighbourhood.is_cartesian = true;
    comm.topology = grid;
}

void check_maxdims(const Topology& grid, int maxdims)
{
    if (maxdims < std::ssize(grid.extents)) {
        reject(MPI_ERR_ARG, "maxdims is {}, but the grid has {} dimension(s)", maxdims, grid.extents.size());
    }
}

} // namespace

void call::dims_create(int nnodes, int ndims, Array<int> dims)
{
    check_ndims(ndims);
    if (nnodes <= 0) {
        reject(MPI_ERR_ARG, "nnodes is {}, which is not positive", nnodes);
    }
    const std::span extents = dims.first(ndims);
    int rest = nnodes;
    for (int dimension = 0; dimension < ndims; dimension++) {
        const int extent = extents[dimension];
        if (extent < 0 || (extent > 0 && rest % extent != 0)) {
            reject(MPI_ERR_DIMS, "dims[{}] is {}, so the product of dims cannot be nnodes, which is {}",
                   dimension, extent, nnodes);
        }
        rest /= std::max(extent, 1);
    }
    const auto unset = static_cast<int>(std::count(extents.begin(), extents.end(), 0));
    if (unset == 0 && rest != 1) {
        reject(MPI_ERR_DIMS, "dims has no zero to fill in, and its product is {} where nnodes is {}",
               nnodes / rest, nnodes);
    }

    const FactorSearch balancer(rest, unset);
    auto factor = balancer.factors().begin();
    for (int& extent : extents) {
        extent = extent != 0 ? extent : *factor++;
    }
}

void call::cart_create(Communicator& comm_old, int ndims, Array<const int> dims, Array<const int> periods,
                       bool, Ref<Communicator>& comm_cart)
{
    const Rank size = grid_size(comm_old, ndims, dims);
    const std::span wraps = periods.first(ndims);
    comm_cart = first_ranks_of(comm_old, size);
    if (comm_cart) {
        attach_grid(*comm_cart, {dims.address(), dims.address() + ndims}, {wraps.begin(), wraps.end()});
    }
}

void call::cart_map(Communicator& comm, int ndims, Array<const int> dims, Array<const int>, int& newrank)
{
    newrank = comm.rank() < grid_size(comm, ndims, dims) ? comm.rank() : MPI_UNDEFINED;
}

void call::cart_sub(Communicator& comm, Array<const int> remain_dims, Ref<Communicator>& newcomm)
{
    const Topology& grid = topology_of(comm, MPI_CART);
    const std::span remains = remain_dims.first(std::ssize(grid.extents));
    const std::vector<int> own = coordinates_of(grid, comm.rank());

    std::vector<Rank> ranks = {0};
    std::vector<int> extents;
    std::vector<int> periods;
    for (std::size_t dimension = 0; dimension < remains.size(); dimension++) {
        const int extent = grid.extents[dimension];
        const int first = remains[dimension] != 0 ? 0 : own[dimension];
        const int last = remains[dimension] != 0 ? extent - 1 : own[dimension];
        for (const Rank outer : std::exchange(ranks, {})) {
            for (int coordinate = first; coordinate <= last; coordinate++) {
                ranks.push_back(outer * extent + coordinate);
            }
        }
        if (remains[dimension] != 0) {
            extents.push_back(extent);
            periods.push_back(grid.periods[dimension]);
        }
    }

    const auto members = make_ref<comm::Group>();
    for (const Rank rank : ranks) {
        members->append(comm.peer(rank));
    }
    newcomm = comm.derive(make_core(agree_on_context(comm.core), members));
    attach_grid(*newcomm, std::move(extents), std::move(periods));
}

void call::cartdim_get(Communicator& comm, int& ndims)
{
    ndims = static_cast<int>(topology_of(comm, MPI_CART).extents.size());
}

void call::cart_get(Communicator& comm, int maxdims, Array<int> dims, Array<int> periods, Array<int> coords)
{
    const Topology& grid = topology_of(comm, MPI_CART);
    check_maxdims(grid, maxdims);
    copy_out(grid.extents, dims, maxdims);
    copy_out(grid.periods, periods, maxdims);
    copy_out(coordinates_of(grid, comm.rank()), coords, maxdims);
}

void call::cart_rank(Communicator& comm, Array<const int> coords, int& rank)
{
    const Topology& grid = topology_of(comm, MPI_CART);
    const std::span given = coords.first(std::ssize(grid.extents));
    Rank found = 0;
    for (std::size_t dimension = 0; dimension < given.size(); dimension++) {
        const std::optional<int> coordinate = wrap_coordinate(grid, dimension, given[dimension]);
        if (!coordinate) {
            reject(MPI_ERR_ARG, "coords[{}] is {}, but that dimension runs from 0 to {} and is not periodic",
                   dimension, given[dimension], grid.extents[dimension] - 1);
        }
        found = found * grid.extents[dimension] + *coordinate;
    }
    rank = found;
}

void call::cart_coords(Communicator& comm, int rank, int maxdims, Array<int> coords)
{
    const Topology& grid = topology_of(comm, MPI_CART);
    check_member("rank", rank, comm);
    check_maxdims(grid, maxdims);
    copy_out(coordinates_of(grid, rank), coords, maxdims);
}

void call::cart_shift(Communicator& comm, int direction, int disp, int& rank_source, int& rank_dest)
{
    const Topology& grid = topology_of(comm, MPI_CART);
    if (direction < 0 || direction >= std::ssize(grid.extents)) {
        reject(MPI_ERR_ARG, "direction is {}, but the grid has {} dimension(s)", direction,
               grid.extents.size());
    }
    Rank stride = 1;
    for (std::size_t dimension = direction + 1; dimension < grid.extents.size(); dimension++) {
        stride *= grid.extents[dimension];
    }
    rank_source = shifted(grid, comm.rank(), direction, stride, -Count{disp}).value_or(MPI_PROC_NULL);
    rank_dest = shifted(grid, comm.rank(), direction, stride, disp).value_or(MPI_PROC_NULL);
}

} // namespace moor::mpi

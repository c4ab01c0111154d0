#include "spans.h"

static const struct span invalid = {false, 0, 0};
static const struct span empty = {true, 0, 0};

/* Offsets are computed in 128 bits, and no true one comes near this. */
static const __int128 farthest = (__int128)1 << 56;

static MPI_Count number_at(struct numbers numbers, int index)
{
    if (numbers.width == sizeof(int)) {
        return ((const int*)numbers.values)[index];
    }
    return ((const MPI_Count*)numbers.values)[index];
}

static struct span joined(struct span first, struct span second)
{
    if (!first.is_valid || !second.is_valid) {
        return invalid;
    }
    if (first.low == first.high || second.low == second.high) {
        return first.low == first.high ? second : first;
    }
    return (struct span){true, first.low < second.low ? first.low : second.low,
                         first.high > second.high ? first.high : second.high};
}

/* The first item is `items` extents and `bytes` bytes from the buffer's address. */
static struct span span_at(MPI_Count items, MPI_Count bytes, __int128 count, MPI_Datatype type)
{
    MPI_Aint lower_bound;
    MPI_Aint extent;
    MPI_Aint start;
    MPI_Aint length;
    if (count == 0) {
        return empty;
    }
    if (count < 0 || count > farthest || type == MPI_DATATYPE_NULL ||
        PMPI_Type_get_extent(type, &lower_bound, &extent) != MPI_SUCCESS ||
        PMPI_Type_get_true_extent(type, &start, &length) != MPI_SUCCESS) {
        return invalid;
    }

    const __int128 first = (__int128)items * extent + bytes + start;
    const __int128 last = first + (count - 1) * extent;
    const __int128 low = extent < 0 ? last : first;
    const __int128 high = (extent < 0 ? first : last) + length;
    if (low < -farthest || high > farthest) {
        return invalid;
    }
    return length == 0 ? empty : (struct span){true, (MPI_Aint)low, (MPI_Aint)high};
}

struct span span_of_items(int blocks, MPI_Count count, MPI_Datatype type)
{
    return blocks < 0 ? invalid : span_at(0, 0, (__int128)blocks * count, type);
}

struct span span_of_blocks(int blocks, struct numbers counts, struct numbers displacements, MPI_Datatype type)
{
    struct span span = blocks < 0 || counts.values == NULL || displacements.values == NULL ? invalid : empty;
    for (int index = 0; span.is_valid && index < blocks; index++) {
        span = joined(span, span_at(number_at(displacements, index), 0, number_at(counts, index), type));
    }
    return span;
}

struct span span_of_typed_blocks(int blocks, struct numbers counts, struct numbers displacements,
                                 const MPI_Datatype* types)
{
    if (blocks < 0 || counts.values == NULL || displacements.values == NULL || types == NULL) {
        return invalid;
    }
    struct span span = empty;
    for (int index = 0; span.is_valid && index < blocks; index++) {
        const MPI_Count displacement = number_at(displacements, index);
        span = joined(span, span_at(0, displacement, number_at(counts, index), types[index]));
    }
    return span;
}

static int rank_in(MPI_Comm comm)
{
    int rank;
    PMPI_Comm_rank(comm, &rank);
    return rank;
}

struct span span_of_shares(bool is_whole, MPI_Comm comm, struct numbers counts, MPI_Datatype type)
{
    const int blocks = members(comm);
    if (blocks < 0 || counts.values == NULL) {
        return invalid;
    }
    __int128 total = 0;
    for (int index = 0; index < blocks; index++) {
        total += number_at(counts, index);
    }
    return span_at(0, 0, is_whole ? total : number_at(counts, rank_in(comm)), type);
}

MPI_Aint stride_of(MPI_Count count, MPI_Datatype type)
{
    MPI_Aint lower_bound;
    MPI_Aint extent;
    PMPI_Type_get_extent(type, &lower_bound, &extent);
    return count * extent;
}

int members(MPI_Comm comm)
{
    int size;
    return comm != MPI_COMM_NULL && PMPI_Comm_size(comm, &size) == MPI_SUCCESS ? size : IGNORED;
}

static bool is_inter(MPI_Comm comm)
{
    int flag = 0;
    if (members(comm) != IGNORED) {
        PMPI_Comm_test_inter(comm, &flag);
    }
    return flag;
}

int peers(MPI_Comm comm)
{
    int size = members(comm);
    if (is_inter(comm)) {
        PMPI_Comm_remote_size(comm, &size);
    }
    return size;
}

struct degrees {
    int in;
    int out;
};

static struct degrees degrees_in(MPI_Comm comm)
{
    struct degrees degrees = {IGNORED, IGNORED};
    int topology = MPI_UNDEFINED;
    if (members(comm) != IGNORED) {
        PMPI_Topo_test(comm, &topology);
    }
    if (topology == MPI_CART) {
        int dimensions;
        PMPI_Cartdim_get(comm, &dimensions);
        degrees.in = degrees.out = 2 * dimensions;
    } else if (topology == MPI_GRAPH) {
        PMPI_Graph_neighbors_count(comm, rank_in(comm), &degrees.in);
        degrees.out = degrees.in;
    } else if (topology == MPI_DIST_GRAPH) {
        int is_weighted;
        PMPI_Dist_graph_neighbors_count(comm, &degrees.in, &degrees.out, &is_weighted);
    }
    return degrees;
}

int sources(MPI_Comm comm)
{
    return degrees_in(comm).in;
}

int destinations(MPI_Comm comm)
{
    return degrees_in(comm).out;
}

int at_root(MPI_Comm comm, int root, int blocks)
{
    if (members(comm) == IGNORED) {
        return IGNORED;
    }
    return root == (is_inter(comm) ? MPI_ROOT : rank_in(comm)) ? blocks : IGNORED;
}

int at_leaf(MPI_Comm comm, int root)
{
    return is_inter(comm) && (root == MPI_ROOT || root == MPI_PROC_NULL) ? IGNORED : 1;
}

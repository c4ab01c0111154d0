// ranks: 1 2 3 5 8
// network ranks: 2
#include "forms.h"

#define EXPECT_INTS(actual, ...)                                                                             \
    EXPECT(memcmp(actual, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})) == 0)

static int kind_of(MPI_Comm comm)
{
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

static int around(int distance)
{
    return (rank + distance + 4 * size) % size;
}

/* Block `edge` must come from `sources[edge]`, where it is block `blocks[edge]`. */
static void check_neighbours(MPI_Comm comm, int degree, const int* sources, const int* blocks)
{
    struct numbers ones;
    struct numbers backwards;
    MPI_Aint bytes[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
    int out[MOST_RANKS];
    int reversed_out[MOST_RANKS];
    for (int edge = 0; edge < degree; edge++) {
        set_number(&ones, edge, 1);
        set_number(&backwards, edge, degree - 1 - edge);
        bytes[edge] = edge * sizeof(int);
        types[edge] = MPI_INT;
        out[edge] = reversed_out[degree - 1 - edge] = 100 * rank + edge;
    }
    FOR_EACH_FORM {
        int in[5][MOST_RANKS];
        void* counts = in_form(&ones);
        void* places = in_form(&backwards);
        memset(in, -1, sizeof in);
        COLLECTIVE(Neighbor_allgather, neighbor_allgather, &rank, 1, MPI_INT, in[0], 1, MPI_INT, comm);
        COLLECTIVE(Neighbor_allgatherv, neighbor_allgatherv, &rank, 1, MPI_INT, in[1], counts, places,
                   MPI_INT, comm);
        COLLECTIVE(Neighbor_alltoall, neighbor_alltoall, out, 1, MPI_INT, in[2], 1, MPI_INT, comm);
        COLLECTIVE(Neighbor_alltoallv, neighbor_alltoallv, reversed_out, counts, places, MPI_INT, in[3],
                   counts, places, MPI_INT, comm);
        COLLECTIVE(Neighbor_alltoallw, neighbor_alltoallw, out, counts, bytes, types, in[4], counts, bytes,
                   types, comm);

        for (int edge = 0; edge < degree; edge++) {
            const int is_absent = sources[edge] == MPI_PROC_NULL;
            const int block = is_absent ? -1 : 100 * sources[edge] + blocks[edge];
            EXPECT_EQUAL(in[0][edge], is_absent ? -1 : sources[edge]);
            EXPECT_EQUAL(in[1][degree - 1 - edge], in[0][edge]);
            EXPECT_EQUAL(in[2][edge], block);
            EXPECT_EQUAL(in[3][degree - 1 - edge], block);
            EXPECT_EQUAL(in[4][edge], block);
        }
    }
}

CASE(dimensions_are_as_close_together_as_can_be)
{
    const int cases[][2][4] = {
        {{6, 2}, {3, 2}},           {{7, 2}, {7, 1}},
        {{1, 3}, {1, 1, 1}},        {{72, 2}, {9, 8}},
        {{360, 3}, {10, 6, 6}},     {{1 << 30, 3}, {1024, 1024, 1024}},
        {{5040, 4}, {10, 9, 8, 7}}, {{INT32_MAX, 3}, {INT32_MAX, 1, 1}},
    };
    for (int index = 0; index < LENGTH(cases); index++) {
        int dims[4] = {0};
        MPI_Dims_create(cases[index][0][0], cases[index][0][1], dims);
        for (int dimension = 0; dimension < 4; dimension++) {
            EXPECT_EQUAL(dims[dimension], cases[index][1][dimension]);
        }
    }
    int fixed[] = {0, 3, 0};
    MPI_Dims_create(6, 3, fixed);
    EXPECT_INTS(fixed, 2, 3, 1);

    /* The int with the most divisors is 2^4 * 3^4 * 5 * 7 * 11 * 13 * 17 * 19. */
    for (int count = 1; rank == 0 && count <= 20; count++) {
        int dims[20] = {0};
        long long product = 1;
        MPI_Dims_create(2095133040, count, dims);
        for (int dimension = 0; dimension < count; dimension++) {
            product *= dims[dimension];
        }
        EXPECT_EQUAL(product, 2095133040);
        EXPECT(count < 10 || dims[0] == 19);
    }
}

CASE(a_grid_numbers_its_ranks_by_rows_and_wraps_where_it_is_periodic)
{
    const int columns = size > 1 ? 2 : 1;
    const int rows = size / columns;
    const int dims[] = {rows, columns, 1};
    const int periods[] = {0, 7, 1};
    MPI_Comm grid;
    int number;
    MPI_Cart_map(MPI_COMM_WORLD, 3, dims, periods, &number);
    MPI_Cart_create(MPI_COMM_WORLD, 3, dims, periods, 1, &grid);
    EXPECT_EQUAL(number, rank < rows * columns ? rank : MPI_UNDEFINED);
    EXPECT_EQUAL(grid == MPI_COMM_NULL, number == MPI_UNDEFINED);
    if (grid == MPI_COMM_NULL) {
        return;
    }

    const int row = rank / columns;
    const int column = rank % columns;
    int found[3][3];
    MPI_Cartdim_get(grid, &number);
    EXPECT_EQUAL(number, 3);
    MPI_Cart_get(grid, 3, found[0], found[1], found[2]);
    EXPECT_INTS(found, rows, columns, 1, 0, 7, 1, row, column, 0);
    MPI_Cart_coords(grid, rows * columns - 1, 3, found[0]);
    EXPECT_INTS(found[0], rows - 1, columns - 1, 0);
    MPI_Cart_rank(grid, (int[]){row, column - 3 * columns, 9}, &number);
    EXPECT_EQUAL(number, rank);

    int sources[6];
    for (int dimension = 0; dimension < 3; dimension++) {
        MPI_Cart_shift(grid, dimension, 1, &sources[2 * dimension], &sources[2 * dimension + 1]);
    }
    const int beside = rank ^ (columns - 1);
    EXPECT_INTS(sources, row > 0 ? rank - columns : MPI_PROC_NULL,
                row < rows - 1 ? rank + columns : MPI_PROC_NULL, beside, beside, rank, rank);

    MPI_Comm copy;
    MPI_Comm_dup(grid, &copy);
    MPI_Comm_free(&grid);
    EXPECT_EQUAL(kind_of(copy), MPI_CART);
    check_neighbours(copy, 6, sources, (int[]){1, 0, 3, 2, 5, 4});

    MPI_Cart_sub(copy, (int[]){1, 0, 1}, &grid);
    MPI_Cart_get(grid, 2, found[0], found[1], found[2]);
    EXPECT(found[0][0] == rows && found[1][1] == 1 && found[2][0] == row);
    EXPECT_EQUAL(members_of(grid).remote[rows - 1], (rows - 1) * columns + column);
    MPI_Comm_free(&grid);

    MPI_Cart_sub(copy, (int[]){0, 0, 0}, &grid);
    MPI_Cartdim_get(grid, &number);
    EXPECT(number == 0 && members_of(grid).size == 1);
    MPI_Comm_free(&grid);
    MPI_Comm_free(&copy);
}

CASE(a_graph_tells_every_rank_all_edges)
{
    /* A star, with the last rank at its centre. */
    const int centre = size - 1;
    int index[MOST_RANKS];
    int edges[2 * MOST_RANKS] = {0};
    for (int leaf = 0; leaf < centre; leaf++) {
        index[leaf] = leaf + 1;
        edges[leaf] = centre;
        edges[centre + leaf] = leaf;
    }
    index[centre] = 2 * centre;

    MPI_Comm graph;
    int nodes;
    int count;
    int found[2][2 * MOST_RANKS];
    MPI_Graph_map(MPI_COMM_WORLD, size, index, edges, &count);
    EXPECT_EQUAL(count, rank);
    MPI_Graph_create(MPI_COMM_WORLD, size, index, edges, 0, &graph);
    EXPECT_EQUAL(kind_of(graph), MPI_GRAPH);
    MPI_Graphdims_get(graph, &nodes, &count);
    EXPECT(nodes == size && count == 2 * centre);
    MPI_Graph_get(graph, nodes, count, found[0], found[1]);
    EXPECT(memcmp(found[0], index, nodes * sizeof(int)) == 0 &&
           memcmp(found[1], edges, count * sizeof(int)) == 0);

    MPI_Graph_neighbors_count(graph, rank, &count);
    EXPECT_EQUAL(count, rank == centre ? centre : 1);
    MPI_Graph_neighbors(graph, rank, count, found[0]);
    EXPECT(memcmp(found[0], &edges[rank], count * sizeof(int)) == 0);
    check_neighbours(graph, count, found[0], (int[MOST_RANKS]){rank == centre ? 0 : rank});
    MPI_Comm_free(&graph);

    MPI_Graph_create(MPI_COMM_WORLD, 0, NULL, NULL, 0, &graph);
    EXPECT(graph == MPI_COMM_NULL);
}

CASE(adjacent_edges_keep_their_order_even_when_repeated)
{
    const int sources[] = {around(-1), around(-2), around(-1)};
    const int destinations[] = {around(1), around(2), around(1)};
    MPI_Comm graph;
    int found[4][3];
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 3, sources, MPI_UNWEIGHTED, 3, destinations,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    EXPECT_EQUAL(kind_of(graph), MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(graph, &found[0][0], &found[0][1], &found[0][2]);
    EXPECT_INTS(found[0], 3, 3, 0);
    MPI_Dist_graph_neighbors(graph, 3, found[0], MPI_UNWEIGHTED, 3, found[1], MPI_UNWEIGHTED);
    EXPECT_INTS(found, sources[0], sources[1], sources[2], destinations[0], destinations[1], destinations[2]);
    check_neighbours(graph, 3, sources, (int[]){0, 1, 2});
    MPI_Comm_free(&graph);
}

/* Beyond the standard, but MPICH allows it. */
CASE(an_adjacent_edge_may_lead_to_no_rank)
{
    const int sources[] = {MPI_PROC_NULL, around(-1)};
    const int destinations[] = {around(1), MPI_PROC_NULL};
    MPI_Comm graph;
    int found[2][2];
    int heard[2] = {-7, -7};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, sources, MPI_UNWEIGHTED, 2, destinations,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors(graph, 2, found[0], MPI_UNWEIGHTED, 2, found[1], MPI_UNWEIGHTED);
    EXPECT_INTS(found, MPI_PROC_NULL, around(-1), around(1), MPI_PROC_NULL);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, heard, 1, MPI_INT, graph);
    EXPECT_INTS(heard, -7, around(-1));
    MPI_Comm_free(&graph);
}

CASE(an_edge_reaches_both_its_ends_whichever_rank_names_it)
{
    /* A ring, of which each rank names the edge two places on. An edge weighs ten more than its source. */
    const int source = around(2);
    MPI_Comm graph;
    int found[4];
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &source, (int[]){1}, (int[]){around(3)}, (int[]){source + 10},
                          MPI_INFO_NULL, 1, &graph);
    MPI_Dist_graph_neighbors_count(graph, &found[0], &found[1], &found[2]);
    EXPECT_INTS(found, 1, 1, 1);
    MPI_Dist_graph_neighbors(graph, 1, &found[0], &found[1], 1, &found[2], &found[3]);
    EXPECT_INTS(found, around(-1), around(-1) + 10, around(1), rank + 10);
    check_neighbours(graph, 1, found, (int[]){0});
    MPI_Comm_free(&graph);

    MPI_Dist_graph_create(MPI_COMM_WORLD, 0, NULL, NULL, NULL, MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &found[0], &found[1], &found[2]);
    EXPECT_INTS(found, 0, 0, 1);
    check_neighbours(graph, 0, NULL, NULL);
    MPI_Comm_free(&graph);
}

CASE(invalid_arguments_are_named)
{
    const MPI_Comm world = MPI_COMM_WORLD;
    const int zeros[2] = {0, 0};
    int found[2] = {4, 0};
    MPI_Comm comm = world;
    EXPECT_EQUAL(kind_of(world), MPI_UNDEFINED);
    EXPECT_ERROR(MPI_Dims_create(6, 2, found), MPI_ERR_DIMS, "dims[0] is 4");
    EXPECT_ERROR(MPI_Dims_create(8, 1, found), MPI_ERR_DIMS, "product is 4");
    EXPECT_ERROR(MPI_Cartdim_get(world, found), MPI_ERR_TOPOLOGY, "Cartesian");
    EXPECT_ERROR(MPI_Neighbor_alltoall(zeros, 1, MPI_INT, found, 1, MPI_INT, world), MPI_ERR_TOPOLOGY,
                 "topology");
    EXPECT_ERROR(MPI_Cart_create(world, 1, zeros, zeros, 0, &comm), MPI_ERR_DIMS, "dims[0] is 0");
    EXPECT_ERROR(MPI_Cart_create(world, 2, (int[]){size, INT32_MAX}, zeros, 0, &comm), MPI_ERR_ARG, "grid");
    EXPECT(comm == MPI_COMM_NULL);
    EXPECT_ERROR(MPI_Graph_create(world, 1, (int[]){1}, (int[]){1}, 0, &comm), MPI_ERR_RANK, "edges[0] is 1");
    EXPECT_ERROR(
        MPI_Dist_graph_create(world, 1, zeros, (int[]){1}, zeros, (int[]){-4}, MPI_INFO_NULL, 0, &comm),
        MPI_ERR_ARG, "weights[0] is -4");

    MPI_Cart_create(world, 1, &size, zeros, 0, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Cart_rank(comm, &size, found), MPI_ERR_ARG, "not periodic");
    EXPECT_ERROR(MPI_Cart_coords(comm, size, 1, found), MPI_ERR_RANK, "rank is");
    EXPECT_ERROR(MPI_Cart_shift(comm, 1, 1, found, found), MPI_ERR_ARG, "direction is 1");
    EXPECT_ERROR(MPI_Graphdims_get(comm, found, found), MPI_ERR_TOPOLOGY, "graph");
    MPI_Comm_free(&comm);
}

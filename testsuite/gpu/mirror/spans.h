/* Which bytes a buffer argument covers, from its counts, its datatypes and the communicator. */
#pragma once

#include <mpi.h>

#include <stdbool.h>
#include <stddef.h>

/* Offsets from the buffer's address. It is not valid if an argument is wrong or has no significance. */
struct span {
    bool is_valid;
    MPI_Aint low;
    MPI_Aint high;
};

/* An array of counts or displacements, of either width. */
struct numbers {
    const void* values;
    size_t width;
};

#define NUMBERS(array) ((struct numbers){array, sizeof *(array)})

/* Stands for a number of blocks where the buffer is ignored, or the communicator does not suit. */
enum { IGNORED = -1 };

struct span span_of_items(int blocks, MPI_Count count, MPI_Datatype type);

/* The displacements are in extents. */
struct span span_of_blocks(int blocks, struct numbers counts, struct numbers displacements,
                           MPI_Datatype type);

/* The displacements are in bytes. */
struct span span_of_typed_blocks(int blocks, struct numbers counts, struct numbers displacements,
                                 const MPI_Datatype* types);

/* Of a reduce-scatter: all the blocks, or this rank's. */
struct span span_of_shares(bool is_whole, MPI_Comm comm, struct numbers counts, MPI_Datatype type);

/* The distance between two blocks of `count` items, whose span is valid. */
MPI_Aint stride_of(MPI_Count count, MPI_Datatype type);

/* Numbers of blocks. */
int members(MPI_Comm comm);
int peers(MPI_Comm comm);
int sources(MPI_Comm comm);
int destinations(MPI_Comm comm);
int at_root(MPI_Comm comm, int root, int blocks);
int at_leaf(MPI_Comm comm, int root);

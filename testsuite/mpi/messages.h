/* Numbered messages around a ring of ranks, for the point-to-point cases. */
#pragma once

#include "harness.h"

#define WORLD MPI_COMM_WORLD
#define NEXT ((rank + 1) % size)
#define PREVIOUS ((rank + size - 1) % size)

/* In ints: too many to be sent before they are received, on any transport. */
enum { LARGE = 300000 };

/* Element `index` of what `sender` sends. A stamp tells one message from another. */
static inline int element(int sender, int stamp, int index)
{
    return sender * 7919 + stamp * 1009 + index;
}

static inline void fill(int* data, int count, int stamp)
{
    for (int index = 0; index < count; index++) {
        data[index] = element(rank, stamp, index);
    }
}

/* Both are one element longer than asked, and that one is -1. */
static inline int* blank(int count)
{
    return memset(malloc((count + 1) * sizeof(int)), 0xff, (count + 1) * sizeof(int));
}

static inline int* filled(int count, int stamp)
{
    int* data = blank(count);
    fill(data, count, stamp);
    return data;
}

#define EXPECT_MESSAGE(data, count, sender, stamp) expect_message(__LINE__, data, count, sender, stamp)
#define EXPECT_STATUS(status, source, tag, count) expect_status(__LINE__, &(status), source, tag, count)

static inline void expect_message(int line, const int* data, int count, int sender, int stamp)
{
    for (int index = 0; index < count; index++) {
        if (data[index] != element(sender, stamp, index)) {
            harness_fail(line, "element %d of %d is %d, not %d", index, count, data[index],
                         element(sender, stamp, index));
        }
    }
    harness_equal(line, "the element after the message", data[count], -1);
}

static inline void expect_status(int line, const MPI_Status* status, int source, int tag, int count)
{
    int actual;
    int cancelled;
    MPI_Get_count(status, MPI_INT, &actual);
    MPI_Test_cancelled(status, &cancelled);
    harness_equal(line, "the source", status->MPI_SOURCE, source);
    harness_equal(line, "the tag", status->MPI_TAG, tag);
    harness_equal(line, "the count", actual, count);
    harness_equal(line, "the cancelled flag", cancelled, 0);
}

static inline int class_of(int code)
{
    int error_class;
    MPI_Error_class(code, &error_class);
    return error_class;
}

/* A committed type of `count` ints, with a gap of one after each. */
static inline MPI_Datatype every_other(int count)
{
    MPI_Datatype vector;
    MPI_Datatype padded;
    MPI_Type_vector(count, 1, 2, MPI_INT, &vector);
    MPI_Type_create_resized(vector, 0, sizeof(int) * 2 * count, &padded);
    MPI_Type_free(&vector);
    MPI_Type_commit(&padded);
    return padded;
}

#define EXPECT_SPREAD(data, count, sender, stamp) expect_spread(__LINE__, data, count, sender, stamp)

/* For a message that was received into every other int of a blank array. */
static inline void expect_spread(int line, const int* data, int count, int sender, int stamp)
{
    for (int index = 0; index < 2 * count; index++) {
        harness_equal(line, "an element", data[index],
                      index % 2 == 0 ? element(sender, stamp, index / 2) : -1);
    }
}

/* Calls a collective in each of its six forms, and on several kinds of communicator. */
#pragma once

#include "harness.h"

enum { MOST_RANKS = 16 };
enum form { BLOCKING, NONBLOCKING, PERSISTENT, LARGE_BLOCKING, LARGE_NONBLOCKING, LARGE_PERSISTENT, FORMS };

static enum form form;
static MPI_Request form_request;

#define FOR_EACH_FORM for (form = BLOCKING; form < FORMS; form++)

/* COLLECTIVE(Bcast, bcast, arguments...) is complete when it returns, and gives the first error. */
#define COLLECTIVE(Name, name, ...)                                                                          \
    finish_form(form == BLOCKING         ? MPI_##Name(__VA_ARGS__)                                           \
                : form == NONBLOCKING    ? MPI_I##name(__VA_ARGS__, &form_request)                           \
                : form == PERSISTENT     ? MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &form_request)      \
                : form == LARGE_BLOCKING ? MPI_##Name##_c(__VA_ARGS__)                                       \
                : form == LARGE_NONBLOCKING                                                                  \
                    ? MPI_I##name##_c(__VA_ARGS__, &form_request)                                            \
                    : MPI_##Name##_init_c(__VA_ARGS__, MPI_INFO_NULL, &form_request))

static inline int finish_form(int code)
{
    const int mode = form % LARGE_BLOCKING;
    if (code != MPI_SUCCESS || mode == BLOCKING) {
        return code;
    }
    if (mode == PERSISTENT) {
        MPI_Start(&form_request);
    }
    code = MPI_Wait(&form_request, MPI_STATUS_IGNORE);
    if (mode == PERSISTENT) {
        MPI_Request_free(&form_request);
    }
    return code;
}

/* An array of counts or displacements, in both widths. */
struct numbers {
    int narrow[MOST_RANKS];
    MPI_Count wide[MOST_RANKS];
};

static inline void set_number(struct numbers* numbers, int index, int value)
{
    numbers->narrow[index] = value;
    numbers->wide[index] = value;
}

static inline void* in_form(struct numbers* numbers)
{
    return form < LARGE_BLOCKING ? (void*)numbers->narrow : (void*)numbers->wide;
}

/* A communicator, and the world ranks of its members. */
struct members {
    MPI_Comm comm;
    int is_inter;
    int rank;
    int size;
    int remote_size;
    int remote[MOST_RANKS];
};

static inline struct members members_of(MPI_Comm comm)
{
    struct members members = {.comm = comm};
    MPI_Group world;
    MPI_Group remote;
    MPI_Comm_test_inter(comm, &members.is_inter);
    MPI_Comm_rank(comm, &members.rank);
    MPI_Comm_size(comm, &members.size);
    (members.is_inter ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &remote);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(remote, &members.remote_size);
    for (int index = 0; index < members.remote_size; index++) {
        MPI_Group_translate_ranks(remote, 1, &index, world, &members.remote[index]);
    }
    MPI_Group_free(&remote);
    MPI_Group_free(&world);
    return members;
}

/* Between the world's ranks that are multiples of three and the others. Needs two ranks. */
static inline MPI_Comm lopsided_intercommunicator(void)
{
    MPI_Comm side;
    MPI_Comm both;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 3 == 0, 0, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank % 3 == 0, 7, &both);
    MPI_Comm_free(&side);
    return both;
}

/* In each form: on the world backwards, there also in place, and on an intercommunicator. */
static inline void in_every_setting(void (*check)(const struct members*, int in_place))
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    struct members members = members_of(comm);
    FOR_EACH_FORM {
        check(&members, 0);
        check(&members, 1);
    }
    MPI_Comm_free(&comm);
    if (size > 1) {
        members = members_of(lopsided_intercommunicator());
        FOR_EACH_FORM {
            check(&members, 0);
        }
        MPI_Comm_free(&members.comm);
    }
}

/* What this rank passes as the root, for the root with that world rank. */
static inline int root_in(const struct members* members, int world_root)
{
    for (int index = 0; index < members->remote_size; index++) {
        if (members->remote[index] == world_root) {
            return index;
        }
    }
    return rank == world_root ? MPI_ROOT : MPI_PROC_NULL;
}

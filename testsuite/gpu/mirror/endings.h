/* How the wrappers end. Each `end_` function takes the result of the call as `code`, and returns it. */
#pragma once

#include "operations.h"

int end_nonblocking(struct operation* operation, int code, const MPI_Request* request);
int end_persistent(struct operation* operation, int code, const MPI_Request* request);
int end_partitioned(struct operation* operation, int code, const MPI_Request* request, const void* buffer,
                    int partitions, MPI_Count count, MPI_Datatype type);

/* A visitor that copies in the buffers of a persistent request. */
bool restart(struct operation* operation, void* unused);

int end_window_creation(struct operation* operation, int code, const MPI_Win* win);
int end_access(struct operation* operation, int code, MPI_Win win, int target);

/* For a call that completes the accesses to a target, or to MPI_ANY_SOURCE for all. */
int end_accesses(uint64_t serial, int code, MPI_Win win, int target);

int end_attach(struct operation* operation, int code, const void* attached);
int end_detach(uint64_t serial, int code, void* buffer_addr);

int end_split_begin(struct operation* operation, int code, MPI_File file);

/* What the library was given for `buffer` when the file's split collective began. */
void* split_address(MPI_File file, const void* buffer);
int end_split(uint64_t serial, int code, MPI_File file);

/* Files for the cases to work on, and a look at them that does not go through MPI. */
#pragma once

#include "harness.h"

#include <fcntl.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NEW_FILE (MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE)

/* Of the last file that was named. It is in the working folder, which all ranks must see. */
static char path[64];

/* As on NFS between emulators, where each run of bytes takes milliseconds. Cases then write fewer runs. */
static inline int are_writes_slow(void)
{
    return getenv("TEST_SLOW_WRITES") != NULL;
}

static inline void name_a_file(void)
{
    snprintf(path, sizeof path, "file-%d-%.0f", (int)getpid(), MPI_Wtime() * 1e6);
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
}

/* Any error on it ends the job. */
static inline MPI_File new_file(MPI_Info info)
{
    MPI_File file;
    name_a_file();
    EXPECT_EQUAL(MPI_File_open(WORLD, path, NEW_FILE, info, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

/* Gives the length. Without the lock, NFS may answer from its cache. */
static inline long read_without_mpi(void* contents, long room)
{
    const int descriptor = open(path, O_RDONLY);
    fcntl(descriptor, F_SETLKW, &(struct flock){.l_type = F_RDLCK});
    const long length = read(descriptor, contents, room);
    close(descriptor);
    return length;
}

/* What the file holds once all ranks have come here. Gives its length. */
static inline long peek(void* contents, long room)
{
    MPI_Barrier(WORLD);
    const long length = read_without_mpi(contents, room);
    MPI_Barrier(WORLD);
    return length;
}

static inline MPI_Offset size_of(MPI_File file)
{
    MPI_Offset bytes;
    MPI_File_get_size(file, &bytes);
    return bytes;
}

static inline MPI_Offset position_of(MPI_File file, int is_shared)
{
    MPI_Offset position;
    (is_shared ? MPI_File_get_position_shared : MPI_File_get_position)(file, &position);
    return position;
}

static inline int count_in(const MPI_Status* status, MPI_Datatype type)
{
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

/* Each rank sees every size-th item, from its own on. */
static inline void view_a_column(MPI_File file, MPI_Datatype item, MPI_Aint stored_size, const char* datarep)
{
    MPI_Datatype column;
    MPI_Type_create_resized(item, 0, size * stored_size, &column);
    MPI_File_set_view(file, rank * stored_size, item, committed(column), datarep, MPI_INFO_NULL);
    MPI_Type_free(&column);
}

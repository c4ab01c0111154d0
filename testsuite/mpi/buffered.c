// ranks: 1 3
// network ranks: 2
#include "messages.h"

enum { ROOM = LARGE * sizeof(int) + MPI_BSEND_OVERHEAD };

static char space[3 * ROOM];

/* Spoils the data afterwards, which a buffered send must not mind. */
static int bsend(int stamp, MPI_Comm comm)
{
    int* out = filled(LARGE, stamp);
    const int code = MPI_Bsend(out, LARGE, MPI_INT, NEXT, stamp, comm);
    fill(out, LARGE, -1);
    free(out);
    return code;
}

static void receive(int stamp, MPI_Comm comm)
{
    int* in = blank(LARGE);
    MPI_Recv(in, LARGE, MPI_INT, PREVIOUS, stamp, comm, MPI_STATUS_IGNORE);
    EXPECT_MESSAGE(in, LARGE, PREVIOUS, stamp);
    free(in);
}

static void detach(void* expected_address, int expected_size)
{
    void* address;
    int detached_size;
    MPI_Buffer_detach(&address, &detached_size);
    EXPECT(address == expected_address);
    EXPECT_EQUAL(detached_size, expected_size);
}

CASE(a_buffer_holds_as_many_messages_as_it_was_sized_for_and_no_more)
{
    MPI_Buffer_attach(space, 3 * ROOM);
    for (int round = 0; round < 2; round++) {
        for (int stamp = 0; stamp < 3; stamp++) {
            bsend(stamp, WORLD);
        }
        EXPECT_ERROR(bsend(3, WORLD), MPI_ERR_BUFFER,
                     "has 0 of its " BY_INTERFACE("3600288", "3601536") " free");
        MPI_Barrier(WORLD);
        for (int stamp = 2; stamp >= 0; stamp--) {
            receive(stamp, WORLD);
        }
        MPI_Buffer_flush();
    }
    detach(space, 3 * ROOM);
}

CASE(every_form_is_done_before_the_message_is_received)
{
    int* out = filled(LARGE, 0);
    int done;
    MPI_Request requests[2];
    MPI_Buffer_attach_c(space, 3 * ROOM);
    MPI_Bsend_c(out, LARGE, MPI_INT, NEXT, 0, WORLD);
    MPI_Ibsend(out, LARGE, MPI_INT, NEXT, 0, WORLD, &requests[0]);
    MPI_Ibsend_c(out, LARGE, MPI_INT, NEXT, 0, WORLD, &requests[1]);
    MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
    EXPECT(done);
    free(out);
    MPI_Barrier(WORLD);
    for (int index = 0; index < 3; index++) {
        receive(0, WORLD);
    }
    void* address;
    MPI_Count detached_size;
    MPI_Buffer_detach_c(&address, &detached_size);
    EXPECT(address == space && detached_size == 3 * ROOM);
}

CASE(an_automatic_buffer_has_no_limit)
{
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, -5);
    for (int stamp = 0; stamp < 8; stamp++) {
        bsend(stamp, WORLD);
    }
    for (int stamp = 0; stamp < 8; stamp++) {
        receive(stamp, WORLD);
    }
    detach(MPI_BUFFER_AUTOMATIC, 0);
}

CASE(a_nonblocking_flush_waits_only_for_the_messages_before_it)
{
    int done;
    MPI_Request flush;
    MPI_Buffer_attach(space, 2 * ROOM);
    bsend(0, WORLD);
    MPI_Buffer_iflush(&flush);
    bsend(1, WORLD);
    MPI_Test(&flush, &done, MPI_STATUS_IGNORE);
    EXPECT(!done);
    MPI_Barrier(WORLD);
    receive(0, WORLD);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    receive(1, WORLD);
    detach(space, 2 * ROOM);
}

CASE(a_communicators_buffer_serves_that_communicator_alone)
{
    MPI_Comm comm;
    MPI_Comm copy;
    MPI_Request flush;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_attach_buffer(comm, space, ROOM);
    MPI_Comm_dup(comm, &copy);
    EXPECT_ERROR(bsend(0, copy), MPI_ERR_BUFFER, "no buffer is attached");

    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    EXPECT_EQUAL(bsend(0, comm), MPI_SUCCESS);
    EXPECT_ERROR(bsend(1, comm), MPI_ERR_BUFFER, "has 0 of its");
    MPI_Comm_iflush_buffer(comm, &flush);
    MPI_Barrier(WORLD);
    receive(0, comm);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(bsend(1, comm), MPI_SUCCESS);
    receive(1, comm);
    MPI_Comm_flush_buffer(comm);

    void* address;
    int narrow;
    MPI_Count wide;
    MPI_Comm_detach_buffer(comm, &address, &narrow);
    EXPECT(address == space && narrow == ROOM);
    MPI_Comm_attach_buffer_c(comm, space + 1, 5);
    MPI_Comm_detach_buffer_c(comm, &address, &wide);
    EXPECT(address == space + 1 && wide == 5);
    detach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&copy);
}

CASE(a_sessions_buffer_serves_the_communicators_that_derive_from_it)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request flush;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "buffered", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Session_attach_buffer(session, space, ROOM);
    EXPECT_ERROR(bsend(0, WORLD), MPI_ERR_BUFFER, "no buffer is attached");

    bsend(0, comm);
    MPI_Session_iflush_buffer(session, &flush);
    receive(0, comm);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    bsend(1, comm);
    receive(1, comm);
    MPI_Session_flush_buffer(session);

    void* address;
    int narrow;
    MPI_Count wide;
    MPI_Session_detach_buffer(session, &address, &narrow);
    EXPECT(address == space && narrow == ROOM);
    MPI_Session_attach_buffer_c(session, space + 1, 5);
    MPI_Session_detach_buffer_c(session, &address, &wide);
    EXPECT(address == space + 1 && wide == 5);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

CASE(only_one_buffer_is_attached_at_a_time)
{
    detach(NULL, 0);
    EXPECT_ERROR(MPI_Buffer_attach(space, -1), MPI_ERR_ARG, "size is -1");
    EXPECT_ERROR(MPI_Buffer_attach(NULL, 100), MPI_ERR_BUFFER, "buffer is a null pointer");
    MPI_Buffer_attach(space, 100);
    EXPECT_ERROR(MPI_Buffer_attach(space, 100), MPI_ERR_BUFFER, "attached already");
    detach(space, 100);
}

CASE(a_buffered_message_outlives_its_communicator)
{
    MPI_Comm comm;
    MPI_Message message;
    int* in = blank(LARGE);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    bsend(0, comm);
    MPI_Mprobe(PREVIOUS, 0, comm, &message, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    MPI_Barrier(WORLD);
    MPI_Mrecv(in, LARGE, MPI_INT, &message, MPI_STATUS_IGNORE);
    EXPECT_MESSAGE(in, LARGE, PREVIOUS, 0);
    detach(MPI_BUFFER_AUTOMATIC, 0);
    free(in);
}

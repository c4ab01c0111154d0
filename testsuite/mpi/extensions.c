// ranks: 2
// transports: shm
// interfaces: mpich
#include "harness.h"

/* As MPICH's header declares them. Ours does not. */
typedef void destructor(void*);
int MPIX_Op_create_x(void (*)(void*, void*, MPI_Count, MPI_Datatype, void*), destructor*, int, void*,
                     MPI_Op*);
int MPIX_Comm_create_errhandler_x(void (*)(MPI_Comm, int, void*), destructor*, void*, MPI_Errhandler*);
int MPIX_File_create_errhandler_x(void (*)(MPI_File, int, void*), destructor*, void*, MPI_Errhandler*);
int MPIX_Session_create_errhandler_x(void (*)(MPI_Session, int, void*), destructor*, void*, MPI_Errhandler*);
int MPIX_Win_create_errhandler_x(void (*)(MPI_Win, int, void*), destructor*, void*, MPI_Errhandler*);
int MPIX_Comm_test_threadcomm(MPI_Comm, int*);
int MPIX_Request_is_complete(MPI_Request);
void* MPIX_Async_get_state(void*);
int MPIX_Comm_revoke(MPI_Comm);
int MPIX_Isend_enqueue(const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);

struct state {
    int handle;
    int code;
    int destructions;
};

static void destroy(void* state)
{
    ((struct state*)state)->destructions++;
}

static void add_with_code(void* in, void* in_and_out, MPI_Count count, MPI_Datatype type, void* state)
{
    EXPECT(count == 1 && type == MPI_INT && ((struct state*)state)->destructions == 0);
    *(int*)in_and_out += *(int*)in + ((struct state*)state)->code;
}

static void note(int handle, int code, void* state)
{
    ((struct state*)state)->handle = handle;
    MPI_Error_class(code, &((struct state*)state)->code);
}

static void note_file(MPI_File file, int code, void* state)
{
    note(file == MPI_FILE_NULL, code, state);
}

CASE(an_operators_state_lasts_until_its_last_reduction_has_ended)
{
    struct state state = {.code = 100};
    int total = rank + 1;
    MPI_Op op;
    MPI_Request request;
    MPIX_Op_create_x(add_with_code, destroy, 1, &state, &op);
    MPI_Iallreduce(MPI_IN_PLACE, &total, 1, MPI_INT, op, MPI_COMM_WORLD, &request);
    MPI_Op_free(&op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(total == 103 && state.destructions == 1);
}

CASE(a_handlers_state_lasts_until_its_last_object_has_gone)
{
    struct state state = {0};
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPIX_Comm_create_errhandler_x(note, destroy, &state, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Send(&rank, 1, MPI_INT, 1, 0, comm);
    EXPECT(state.handle == comm && state.code == MPI_ERR_RANK && state.destructions == 0);
    MPI_Comm_free(&comm);
    EXPECT_EQUAL(state.destructions, 1);
}

CASE(windows_sessions_and_files_have_such_handlers_too)
{
    struct state state = {0};
    MPI_Errhandler handlers[3];
    MPIX_Win_create_errhandler_x(note, NULL, &state, &handlers[0]);
    MPIX_Session_create_errhandler_x(note, NULL, &state, &handlers[1]);
    MPIX_File_create_errhandler_x(note_file, NULL, &state, &handlers[2]);

    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, handlers[0]);
    MPI_Win_call_errhandler(win, MPI_ERR_DISP);
    EXPECT(state.handle == win && state.code == MPI_ERR_DISP);
    MPI_Win_free(&win);

    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, handlers[1], &session);
    MPI_Session_call_errhandler(session, MPI_ERR_NAME);
    EXPECT(state.handle == session && state.code == MPI_ERR_NAME);
    MPI_Session_finalize(&session);

    MPI_File_set_errhandler(MPI_FILE_NULL, handlers[2]);
    MPI_File_delete("/dev/null/nothing", MPI_INFO_NULL);
    EXPECT(state.handle == 1 && state.code != MPI_ERR_NAME);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    for (int index = 0; index < LENGTH(handlers); index++) {
        MPI_Errhandler_free(&handlers[index]);
    }
}

CASE(no_communicator_is_made_of_threads)
{
    int answer = 1;
    MPIX_Comm_test_threadcomm(MPI_COMM_WORLD, &answer);
    EXPECT(!answer && MPIX_Async_get_state(&answer) == NULL);
}

CASE(a_gpu_query_refuses_an_unknown_type)
{
    int answer = 0;
    int error_class = MPI_SUCCESS;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Error_class(MPIX_GPU_query_support(3, &answer), &error_class);
    EXPECT_EQUAL(error_class, MPI_ERR_ARG);
}

CASE(a_request_can_be_looked_at_without_ending_it)
{
    int value = 0;
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    EXPECT(!MPIX_Request_is_complete(request));
    MPI_Ssend(&size, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    EXPECT(MPIX_Request_is_complete(request) && value == size);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(a_files_request_also_goes_by_romios_names)
{
    int byte = 0;
    int is_done = 0;
    MPI_File file;
    MPIO_Request request;
    MPI_File_open(MPI_COMM_SELF, "/proc/self/exe", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_iread_at(file, 1, &byte, 1, MPI_BYTE, &request);
    MPIO_Wait(&request, MPI_STATUS_IGNORE);
    MPIO_Test(&request, &is_done, MPI_STATUS_IGNORE);
    EXPECT(is_done && memcmp(&byte, "E", 1) == 0); /* of ELF */
    MPI_File_close(&file);
}

CASE(a_refusal_goes_to_the_handler_of_the_calls_communicator)
{
    MPI_Comm comm;
    MPI_Request request;
    int codes[2];
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    codes[0] = MPIX_Comm_revoke(comm);
    codes[1] = MPIX_Isend_enqueue(&rank, 1, MPI_INT, 0, 0, comm, &request);
    EXPECT_ERROR(codes[0], MPI_ERR_UNSUPPORTED_OPERATION, "MPIX_Comm_revoke: this is an extension");
    EXPECT_ERROR(codes[1], MPI_ERR_UNSUPPORTED_OPERATION, "MPIX_Isend_enqueue: this is an extension");
    MPI_Comm_free(&comm);
}

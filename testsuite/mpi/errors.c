// ranks: 2
// transports: shm
#include "messages.h"

static int value;

CASE(a_bad_argument_gives_its_class_and_a_message_with_the_call_its_name_and_its_value)
{
    MPI_Request request;
    EXPECT_ERROR(MPI_Send(&value, 1, MPI_INT, 2, 0, WORLD), MPI_ERR_RANK,
                 "MPI_Send: dest is 2, but the communicator has ranks 0 to 1");
    EXPECT_ERROR(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK,
                 BY_INTERFACE("dest is -2", "dest is -1"));
    EXPECT_ERROR(MPI_Irecv(&value, 1, MPI_INT, -7, 0, WORLD, &request), MPI_ERR_RANK,
                 "MPI_Irecv: source is -7");
    EXPECT_ERROR(MPI_Ssend(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG,
                 "MPI_Ssend: tag is " BY_INTERFACE("-1", "-2"));
    EXPECT_ERROR(MPI_Probe(0, -3, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TAG, "MPI_Probe: tag is -3");
    EXPECT_ERROR(MPI_Send_c(&value, -3, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "MPI_Send_c: count is -3");
    EXPECT_ERROR(MPI_Send_c(&value, (MPI_Count)1 << 62, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "overflow");
    EXPECT_ERROR(MPI_Send(NULL, 4, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER,
                 "buf is a null pointer, but count is 4");
    EXPECT_ERROR(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "buf is MPI_IN_PLACE");
    EXPECT_ERROR(MPI_Isend(&value, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "request is a null pointer");
    EXPECT_ERROR(MPI_Sendrecv(&value, 1, MPI_INT, 0, 0, &value, -1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE),
                 MPI_ERR_COUNT, "recvcount is -1");

    int found;
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    EXPECT(!found);
}

CASE(a_null_made_up_or_misplaced_handle_is_refused)
{
    MPI_Message message = MPI_MESSAGE_NULL;
    EXPECT_ERROR(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM,
                 "comm is the null communicator");
    EXPECT_ERROR(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE, "the null datatype");
    EXPECT_ERROR(MPI_Send(&value, 1, (MPI_Datatype)WORLD, 0, 0, WORLD), MPI_ERR_TYPE,
                 "datatype is " BY_INTERFACE("0x44000000", "0x101"));
    EXPECT_ERROR(MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE), MPI_ERR_REQUEST,
                 "the null message");
    for (int bit = 1; bit < 32; bit++) {
        const MPI_Comm near = MPI_Comm_fromint(MPI_Comm_toint(WORLD) ^ (1U << bit));
        EXPECT_ERROR(MPI_Send(&value, 1, MPI_INT, 0, 0, near), MPI_ERR_COMM, "comm is");
    }
    EXPECT_ERROR(MPI_Send(&value, 1, MPI_INT, 0, 0, 0), MPI_ERR_COMM, "comm is 0x0");
    EXPECT_ERROR(MPI_Send(&value, 1, MPI_INT, 0, 0, (MPI_Comm)-1), MPI_ERR_COMM, "comm is 0xffffffff");
}

CASE(a_freed_handle_is_refused_even_when_others_have_taken_its_place)
{
    MPI_Comm comm;
    MPI_Datatype type = every_other(1);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    const MPI_Comm stale_comm = comm;
    const MPI_Datatype stale_type = type;
    for (int round = 0; round < 300; round++) {
        MPI_Comm_free(&comm);
        MPI_Type_free(&type);
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        type = every_other(1);
        EXPECT_ERROR(MPI_Send(&value, 1, MPI_INT, 0, 0, stale_comm), MPI_ERR_COMM, "has been freed");
        EXPECT_ERROR(MPI_Send(&value, 1, stale_type, 0, 0, WORLD), MPI_ERR_TYPE, "has been freed");
    }
    MPI_Comm_free(&comm);
    MPI_Type_free(&type);
}

CASE(an_uncommitted_datatype_is_refused)
{
    MPI_Datatype type;
    MPI_Type_contiguous(1, MPI_INT, &type);
    EXPECT_ERROR(MPI_Recv(&value, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TYPE, "MPI_Type_commit");
    MPI_Type_free(&type);
}

CASE(a_null_buffer_is_fine_as_the_bottom_of_absolute_addresses)
{
    int in = -1;
    MPI_Aint address;
    MPI_Datatype type;
    MPI_Get_address(&rank, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(MPI_BOTTOM, 1, type, NEXT, 0, &in, 1, MPI_INT, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(in, PREVIOUS);
    MPI_Type_free(&type);
}

static int calls;
static MPI_Comm last_handle;
static int last_code;

static void remember(MPI_Comm* handle, int* code, ...)
{
    calls++;
    last_handle = *handle;
    last_code = *code;
}

#define EXPECT_HANDLED(call, handle, error_class)                                                            \
    (calls = 0, call, EXPECT_EQUAL(calls, 1), EXPECT_EQUAL(last_handle, handle),                             \
     EXPECT_EQUAL(class_of(last_code), error_class))

static MPI_Comm comm_with_own_handler(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_create_errhandler(remember, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    EXPECT_EQUAL(handler, MPI_ERRHANDLER_NULL);
    return comm;
}

CASE(a_handler_gets_its_communicators_errors_and_passes_to_copies)
{
    MPI_Comm comm = comm_with_own_handler();
    MPI_Comm copy;
    int code;
    MPI_Comm_dup(comm, &copy);
    EXPECT_HANDLED(code = MPI_Send(&value, 1, MPI_INT, 1, 0, comm), comm, MPI_ERR_RANK);
    EXPECT_EQUAL(code, last_code);
    MPI_Comm_free(&comm);
    EXPECT_HANDLED(code = MPI_Comm_call_errhandler(copy, MPI_ERR_IO), copy, MPI_ERR_IO);
    EXPECT_EQUAL(code, MPI_SUCCESS);
    MPI_Comm_free(&copy);
}

CASE(a_failed_request_or_message_goes_to_its_communicators_handler_even_if_that_was_freed)
{
    const int two[2] = {1, 2};
    MPI_Comm comm = comm_with_own_handler();
    const MPI_Comm handle = comm;
    MPI_Request requests[2];
    MPI_Message message;
    for (int index = 0; index < 3; index++) {
        MPI_Send(two, 2, MPI_INT, 0, index, comm);
    }
    MPI_Irecv(&value, 1, MPI_INT, 0, 0, comm, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 1, comm, &requests[1]);
    MPI_Mprobe(0, 2, comm, &message, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    EXPECT_HANDLED(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), handle, MPI_ERR_TRUNCATE);
    EXPECT_HANDLED(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), handle, MPI_ERR_IN_STATUS);
    EXPECT_HANDLED(MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE), handle, MPI_ERR_TRUNCATE);
}

CASE(an_error_with_no_object_goes_to_comm_self_or_else_to_comm_world)
{
    MPI_Errhandler handler;
    BY_INTERFACE(MPI_Errhandler_create, MPI_Comm_create_errhandler)(remember, &handler);
    BY_INTERFACE(MPI_Errhandler_set, MPI_Comm_set_errhandler)(WORLD, handler);
    EXPECT_HANDLED(MPI_Buffer_attach(NULL, 1), WORLD, MPI_ERR_BUFFER);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    EXPECT_HANDLED(MPI_Buffer_attach(NULL, 1), MPI_COMM_SELF, MPI_ERR_BUFFER);
    MPI_Errhandler_free(&handler);
}

CASE(each_get_errhandler_gives_a_handle_to_free)
{
    MPI_Comm comm = comm_with_own_handler();
    MPI_Errhandler first;
    MPI_Errhandler second;
    MPI_Comm_get_errhandler(comm, &first);
    BY_INTERFACE(MPI_Errhandler_get, MPI_Comm_get_errhandler)(comm, &second);
    EXPECT_EQUAL(first, second);
    MPI_Errhandler third = first;
    MPI_Errhandler_free(&first);
    MPI_Errhandler_free(&second);
    EXPECT_ERROR(MPI_Errhandler_free(&third), MPI_ERR_ERRHANDLER, "has been freed");
    MPI_Comm_free(&comm);

    for (int round = 0; round < 3; round++) {
        MPI_Comm_get_errhandler(WORLD, &first);
        EXPECT_EQUAL(first, MPI_ERRORS_ARE_FATAL);
        MPI_Errhandler_free(&first);
    }
}

CASE(a_session_has_a_handler_of_its_own_type)
{
    MPI_Errhandler handler;
    MPI_Errhandler got;
    MPI_Session session;
    MPI_Group group;
    MPI_Info info;
    MPI_Session_create_errhandler((MPI_Session_errhandler_function*)remember, &handler);
    EXPECT_ERROR(MPI_Comm_set_errhandler(WORLD, handler), MPI_ERR_ERRHANDLER, "another type of object");

    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "plenty");
    EXPECT_HANDLED(MPI_Session_init(info, handler, &session), MPI_SESSION_NULL, MPI_ERR_INFO_VALUE);
    MPI_Info_free(&info);

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Session_set_errhandler(session, handler);
    MPI_Session_get_errhandler(session, &got);
    EXPECT_EQUAL(got, handler);
    EXPECT_HANDLED(MPI_Group_from_session_pset(session, "mpi://NOWHERE", &group), session, MPI_ERR_ARG);
    EXPECT_HANDLED(MPI_Session_call_errhandler(session, MPI_ERR_NAME), session, MPI_ERR_NAME);
    MPI_Errhandler_free(&got);
    MPI_Errhandler_free(&handler);
    MPI_Session_finalize(&session);
}

static const char* string_of(int code)
{
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    EXPECT_EQUAL(length, strlen(text));
    return text;
}

CASE(every_class_is_its_own_class_and_has_a_string)
{
    for (int code = MPI_SUCCESS; code <= MPI_ERR_ABI; code++) {
        if (code != BY_INTERFACE(54, -1)) { /* which the binary interface leaves out */
            EXPECT_EQUAL(class_of(code), code);
            EXPECT(strlen(string_of(code)) > 0);
        }
    }
    EXPECT_EQUAL(class_of(MPI_T_ERR_PVAR_NO_ATOMIC), MPI_T_ERR_PVAR_NO_ATOMIC);
    EXPECT_TEXT(string_of(MPI_T_ERR_INVALID_NAME), "no such name");
    EXPECT_ERROR(MPI_Error_class(-1, &value), MPI_ERR_ARG, "errorcode is -1");
}

CASE(an_old_code_keeps_its_class_and_never_shows_another_errors_text)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    const int code = MPI_Send(&value, 1, MPI_INT, 1000, 0, WORLD);
    /* The standard interface has room for only 126 codes of each class. */
    for (int dest = 2000; dest < BY_INTERFACE(3000, 2125); dest++) {
        MPI_Send(&value, 1, MPI_INT, dest, 0, WORLD);
        EXPECT(strstr(string_of(code), "dest is 1000") != NULL ||
               strcmp(string_of(code), "invalid rank") == 0);
    }
    EXPECT_EQUAL(class_of(code), MPI_ERR_RANK);
}

static int last_used_code(void)
{
    int* code;
    int found;
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &code, &found);
    return *code;
}

CASE(a_program_adds_classes_codes_and_strings_and_removes_them_in_reverse)
{
    int added_class;
    int code;
    MPI_Add_error_class(&added_class);
    EXPECT(added_class > MPI_ERR_LASTCODE && last_used_code() >= added_class);
    MPI_Add_error_code(added_class, &code);
    EXPECT(class_of(code) == added_class && class_of(added_class) == added_class);
    EXPECT_TEXT(string_of(code), "");
    MPI_Add_error_string(code, "first");
    MPI_Add_error_string(code, "the {kettle} is empty");
    EXPECT_TEXT(string_of(code), "the {kettle} is empty");

    EXPECT_ERROR(MPI_Add_error_string(MPI_ERR_IO, "mine"), MPI_ERR_ARG, "has not added");
    EXPECT_ERROR(MPI_Add_error_code(code, &value), MPI_ERR_ARG, "not an error class");
    EXPECT_ERROR(MPI_Remove_error_class(added_class), MPI_ERR_ARG, "still has the code");
    EXPECT_ERROR(MPI_Remove_error_code(code), MPI_ERR_ARG, "still has a string");
    MPI_Remove_error_string(code);
    MPI_Remove_error_code(code);
    MPI_Remove_error_class(added_class);
    EXPECT_ERROR(MPI_Error_class(code, &value), MPI_ERR_ARG, "not an error code");
    EXPECT_EQUAL(last_used_code(), MPI_ERR_LASTCODE);
}

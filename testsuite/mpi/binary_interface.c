// ranks: 1
// transports: shm
#include "harness.h"

#include <stdint.h>

static const char* value_of(MPI_Info info, const char* key)
{
    static char text[MPI_MAX_INFO_VAL];
    int length = sizeof text;
    int found;
    MPI_Info_get_string(info, key, &length, text, &found);
    return found ? text : "(none)";
}

CASE(the_library_tells_whether_it_has_the_standard_interface_and_how_wide_its_integers_are)
{
    int major;
    int minor;
    MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
    EXPECT(major == 1 && minor == 0);
#else
    EXPECT(major == -1 && minor == -1);
#endif
    MPI_Info info;
    MPI_Abi_get_info(&info);
    EXPECT_TEXT(value_of(info, "mpi_aint_size"), "8");
    EXPECT_TEXT(value_of(info, "mpi_count_size"), "8");
    EXPECT_TEXT(value_of(info, "mpi_offset_size"), "8");
    MPI_Info_free(&info);
}

CASE(fortrans_sizes_are_those_of_the_datatypes_and_can_only_be_confirmed_once)
{
    int bytes;
    MPI_Info info;
    MPI_Abi_get_fortran_info(&info);
    MPI_Type_size(MPI_INTEGER, &bytes);
    EXPECT_EQUAL(strtol(value_of(info, "mpi_integer_size"), NULL, 10), bytes);
    MPI_Type_size(MPI_DOUBLE_PRECISION, &bytes);
    EXPECT_EQUAL(strtol(value_of(info, "mpi_double_precision_size"), NULL, 10), bytes);
    EXPECT_TEXT(value_of(info, "mpi_complex32_supported"), "true");

    MPI_Info_set(info, "mpi_integer_size", "8");
    EXPECT_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI, "mpi_integer_size is \"8\"");
    MPI_Info_set(info, "mpi_integer_size", "4");
    MPI_Abi_set_fortran_info(info);
    EXPECT_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI, "only once");
    MPI_Info_free(&info);
}

CASE(fortrans_truth_is_what_the_logical_operators_give)
{
    int16_t yes[2] = {-1, -1};
    int16_t no = -1;
    int16_t reduced = 0;
    int is_set;
    MPI_Abi_get_fortran_booleans(2, yes, &no, &is_set);
    MPI_Reduce_local(&yes[1], &reduced, 1, MPI_LOGICAL2, MPI_LOR);
    EXPECT(is_set && yes[0] == reduced && yes[1] == -1 && no == 0);

    EXPECT_ERROR(MPI_Abi_get_fortran_booleans(3, yes, &no, &is_set), MPI_ERR_ARG, "logical_size is 3");
    EXPECT_ERROR(MPI_Abi_set_fortran_booleans(2, &yes[1], &no), MPI_ERR_ABI, "not 1 and 0");
    MPI_Abi_set_fortran_booleans(2, yes, &no);
    EXPECT_ERROR(MPI_Abi_set_fortran_booleans(2, yes, &no), MPI_ERR_ABI, "only once");
}

#define EXPECT_OWN_VALUE(type, handle)                                                                       \
    EXPECT(MPI_##type##_toint(handle) == (intptr_t)(handle) &&                                               \
           MPI_##type##_fromint((int)(intptr_t)(handle)) == (handle))

CASE(a_predefined_handle_is_its_own_value_as_an_integer)
{
    EXPECT_OWN_VALUE(Comm, MPI_COMM_WORLD);
    EXPECT_OWN_VALUE(Errhandler, MPI_ERRORS_RETURN);
    EXPECT_OWN_VALUE(File, MPI_FILE_NULL);
    EXPECT_OWN_VALUE(Group, MPI_GROUP_EMPTY);
    EXPECT_OWN_VALUE(Info, MPI_INFO_ENV);
    EXPECT_OWN_VALUE(Message, MPI_MESSAGE_NO_PROC);
    EXPECT_OWN_VALUE(Op, MPI_SUM);
    EXPECT_OWN_VALUE(Request, MPI_REQUEST_NULL);
    EXPECT_OWN_VALUE(Session, MPI_SESSION_NULL);
    EXPECT_OWN_VALUE(Type, MPI_DOUBLE_INT);
    EXPECT_OWN_VALUE(Win, MPI_WIN_NULL);
}

CASE(any_other_handle_comes_back_from_an_integer_outside_the_reserved_ones)
{
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Isend(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &request);
    const int numbers[] = {MPI_Comm_toint(comm), MPI_Request_toint(request)};
    EXPECT((unsigned)numbers[0] >= 4096 && (unsigned)numbers[1] >= 4096);
    EXPECT(MPI_Comm_fromint(numbers[0]) == comm && MPI_Request_fromint(numbers[1]) == request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
}

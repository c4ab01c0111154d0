// ranks: 3
// transports: shm
#include "messages.h"

#include <stdint.h>
#include <unistd.h>

static const char* info_value(MPI_Info info, const char* key)
{
    static char text[MPI_MAX_INFO_VAL];
    int length = sizeof text;
    int found;
    MPI_Info_get_string(info, key, &length, text, &found);
    return found ? text : "(none)";
}

CASE(the_library_tells_its_versions_its_host_and_its_state)
{
    int first;
    int second;
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    char host[256];
    MPI_Comm parent = WORLD;
    MPI_Get_version(&first, &second);
    EXPECT(first == 5 && second == 0);
    MPI_Get_library_version(text, &first);
    EXPECT(strncmp(text, "Moor MPI ", 9) == 0 && first == (int)strlen(text));
    MPI_Get_processor_name(text, &first);
    gethostname(host, sizeof host);
    EXPECT(first > 0 && strncmp(text, host, first) == 0);
    MPI_Initialized(&first);
    MPI_Finalized(&second);
    EXPECT(first && !second);
    MPI_Query_thread(&first);
    MPI_Is_thread_main(&second);
    EXPECT(first == MPI_THREAD_SINGLE && second);
    MPI_Comm_get_parent(&parent);
    EXPECT_EQUAL(parent, MPI_COMM_NULL);
    EXPECT_EQUAL(MPI_Pcontrol(1, "anything"), MPI_SUCCESS);
    EXPECT_TEXT(info_value(MPI_INFO_ENV, "maxprocs"), "3");
    EXPECT_TEXT(info_value(MPI_INFO_ENV, "thread_level"), "MPI_THREAD_SINGLE");
    EXPECT_ERROR(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "only once");
}

CASE(the_clock_counts_seconds)
{
    const double start = MPI_Wtime();
    usleep(20000);
    const double elapsed = MPI_Wtime() - start;
    EXPECT(elapsed >= 0.02 && elapsed < 19);
    EXPECT(MPI_Wtick() > 0 && MPI_Wtick() <= 0.01);
}

CASE(allocated_memory_is_aligned_as_asked_and_freed_only_once)
{
    char* memory;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(1000, info, &memory);
    EXPECT_EQUAL((uintptr_t)memset(memory, 1, 1000) % 65536, 0);
    MPI_Free_mem(memory);
    EXPECT_ERROR(MPI_Free_mem(memory), MPI_ERR_BASE, "has been freed");
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "100");
    EXPECT_ERROR(MPI_Alloc_mem(8, info, &memory), MPI_ERR_INFO_VALUE, "not a power of two");
    EXPECT_ERROR(MPI_Alloc_mem(-1, MPI_INFO_NULL, &memory), MPI_ERR_ARG, "size is -1");
    MPI_Info_free(&info);
}

#ifndef MPI_ABI_VERSION
#define EXPECT_SAME_IN_FORTRAN(type, handle)                                                                 \
    (EXPECT_EQUAL(MPI_##type##_c2f(handle), handle),                                                         \
     EXPECT_EQUAL(MPI_##type##_f2c((MPI_Fint)(handle)), handle))

CASE(a_handle_is_the_same_number_in_fortran)
{
    EXPECT_SAME_IN_FORTRAN(Comm, WORLD);
    EXPECT_SAME_IN_FORTRAN(Errhandler, MPI_ERRORS_RETURN);
    EXPECT_SAME_IN_FORTRAN(Group, MPI_GROUP_EMPTY);
    EXPECT_SAME_IN_FORTRAN(Info, MPI_INFO_ENV);
    EXPECT_SAME_IN_FORTRAN(Message, MPI_MESSAGE_NO_PROC);
    EXPECT_SAME_IN_FORTRAN(Op, MPI_SUM);
    EXPECT_SAME_IN_FORTRAN(Request, MPI_REQUEST_NULL);
    EXPECT_SAME_IN_FORTRAN(Session, MPI_SESSION_NULL);
    EXPECT_SAME_IN_FORTRAN(Type, MPI_DOUBLE_INT);
}
#endif

CASE(a_session_lists_the_world_and_this_process_as_its_sets)
{
    const char* names[] = {"mpi://WORLD", "mpi://SELF"};
    int count;
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    EXPECT_EQUAL(count, 2);
    for (int index = 0; index < count; index++) {
        char name[MPI_MAX_PSET_NAME_LEN];
        int length = 0;
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, index, &length, NULL);
        EXPECT_EQUAL(length, strlen(names[index]) + 1);
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, index, &length, name);
        EXPECT_TEXT(name, names[index]);

        MPI_Info info;
        MPI_Group group;
        int place;
        MPI_Session_get_pset_info(session, name, &info);
        EXPECT_TEXT(info_value(info, "mpi_size"), index == 0 ? "3" : "1");
        MPI_Group_from_session_pset(session, name, &group);
        MPI_Group_rank(group, &place);
        EXPECT_EQUAL(place, index == 0 ? rank : 0);
        MPI_Group_free(&group);
        MPI_Info_free(&info);

        length = 4;
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, index, &length, name);
        EXPECT_TEXT(name, "mpi");
    }
    EXPECT_ERROR(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 2, &count, NULL), MPI_ERR_ARG, "n is 2");
    const MPI_Session stale = session;
    MPI_Session_finalize(&session);
    EXPECT_EQUAL(session, MPI_SESSION_NULL);
    EXPECT_ERROR(MPI_Session_get_num_psets(stale, MPI_INFO_NULL, &count), MPI_ERR_SESSION, "has been freed");
}

CASE(a_session_reports_the_thread_level_that_it_asked_for)
{
    MPI_Info info;
    MPI_Session session;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    EXPECT_TEXT(info_value(info, "thread_level"), "MPI_THREAD_FUNNELED");
    EXPECT_TEXT(info_value(info, "mpi_memory_alloc_kinds"), "mpi,system");
    MPI_Info_free(&info);
    MPI_Session_finalize(&session);
}

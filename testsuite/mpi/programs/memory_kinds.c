/* Prints the kinds of memory that each sort of object reports, and whether the CUDA driver has been loaded.
 *
 *     memory_kinds FILE [request=KINDS] [assert=KINDS] [spawn=KINDS]
 *
 * With request=, the objects derive from a session that makes this request. With spawn=, a child prints. */
#include <mpi.h>

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const char kinds_key[] = "mpi_memory_alloc_kinds";
static const char assertion_key[] = "mpi_assert_memory_alloc_kinds";

/* The value of the argument NAME=VALUE under that key, or MPI_INFO_NULL if there is no such argument. */
static MPI_Info info_from(char** arguments, const char* name, const char* key)
{
    MPI_Info info = MPI_INFO_NULL;
    for (; *arguments != NULL; arguments++) {
        if (strncmp(*arguments, name, strlen(name)) == 0) {
            MPI_Info_create(&info);
            MPI_Info_set(info, key, *arguments + strlen(name));
        }
    }
    return info;
}

static void release(MPI_Info info)
{
    if (info != MPI_INFO_NULL && info != MPI_INFO_ENV) {
        MPI_Info_free(&info);
    }
}

static void show(const char* object, MPI_Info info)
{
    const char* keys[] = {kinds_key, assertion_key};
    printf("%s", object);
    for (int index = 0; index < 2; index++) {
        char value[MPI_MAX_INFO_VAL];
        int length = sizeof value;
        int found = 0;
        MPI_Info_get_string(info, keys[index], &length, value, &found);
        printf("|%s", found ? value : "unset");
    }
    printf("\n");
    release(info);
}

/* The assertion is made as each object is created if `at_creation` has it, and otherwise afterwards. */
static void show_objects(MPI_Comm parent, const char* path, MPI_Info at_creation, MPI_Info later)
{
    MPI_Comm comm;
    MPI_Win window;
    MPI_File file;
    MPI_Comm_dup_with_info(parent, at_creation, &comm);
    MPI_Win_create_dynamic(at_creation, parent, &window);
    MPI_File_open(parent, path, MPI_MODE_CREATE | MPI_MODE_RDWR, at_creation, &file);
    if (later != MPI_INFO_NULL) {
        MPI_Comm_set_info(comm, later);
        MPI_Win_set_info(window, later);
        MPI_File_set_info(file, later);
    }
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);

    MPI_Info used;
    MPI_Comm_get_info(comm, &used);
    show("comm", used);
    MPI_Win_get_info(window, &used);
    show("window", used);
    MPI_File_get_info(file, &used);
    show("file", used);
    MPI_File_close(&file);
    MPI_Win_free(&window);
    MPI_Comm_free(&comm);
}

static void show_derived(MPI_Comm parent, char** arguments)
{
    MPI_Info assertion = info_from(arguments, "assert=", assertion_key);
    show_objects(parent, arguments[1], assertion, MPI_INFO_NULL);
    show_objects(parent, arguments[1], MPI_INFO_NULL, assertion);
    release(assertion);
    printf("driver|%s\n", dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) != NULL ? "loaded" : "absent");
}

static void show_session(MPI_Info request, char** arguments)
{
    MPI_Session session;
    MPI_Info used;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(request, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_get_info(session, &used);
    show("session", used);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "kinds", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    show_derived(comm, arguments);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

int main(int argc, char** argv)
{
    MPI_Init(&argc, &argv);
    MPI_Info request = info_from(argv, "request=", kinds_key);
    MPI_Info for_child = info_from(argv, "spawn=", kinds_key);
    MPI_Comm relatives;
    MPI_Comm_get_parent(&relatives);
    if (for_child != MPI_INFO_NULL) {
        char* arguments[] = {argv[1], NULL};
        MPI_Comm_spawn(argv[0], arguments, 1, for_child, 0, MPI_COMM_SELF, &relatives, MPI_ERRCODES_IGNORE);
    } else if (request != MPI_INFO_NULL) {
        show_session(request, argv);
    } else {
        show("environment", MPI_INFO_ENV);
        show_derived(MPI_COMM_WORLD, argv);
    }
    fflush(stdout);
    if (relatives != MPI_COMM_NULL) {
        MPI_Comm_disconnect(&relatives);
    }
    release(request);
    release(for_child);
    return MPI_Finalize();
}

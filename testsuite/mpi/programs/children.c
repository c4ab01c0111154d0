/* children SCENE [WORD...]: what spawned processes are given, and how long they last. A child is this program
 * with the same words. The working folder is shared.
 */
#define _GNU_SOURCE
#include <mpi.h>

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static char* self;
static char** words; /* the scene and what follows it */
static MPI_Comm parent;
static int rank;

static void init(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);
    MPI_Comm_rank(WORLD, &rank);
}

static MPI_Comm spawn(int count, MPI_Info info, MPI_Comm comm, int* codes)
{
    MPI_Comm children;
    MPI_Comm_spawn(self, words, count, info, 0, comm, &children, codes);
    return children;
}

static void spawn_and_disconnect(int count, MPI_Info info)
{
    MPI_Comm other = parent != MPI_COMM_NULL ? parent : spawn(count, info, WORLD, MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&other);
}

static const char* node_name(void)
{
    static char name[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Get_processor_name(name, &length);
    return name;
}

static void write_last_file(void)
{
    if (parent == MPI_COMM_NULL && rank == 0 && strcmp(words[1], "quietly") != 0) {
        fclose(fopen("parent-has-finished", "w"));
    }
}

static void await_file(const char* name)
{
    while (access(name, F_OK) != 0) {
        usleep(10000);
    }
}

/* outlive HOW: two children wait for their parents' last exit handler. Then they end "well", with a "status",
 * or "abort", or they spawn "grandchildren". With "_exit" the parents run no handler, and with "quietly" they
 * only say "finalized".
 */
static void outlive(void)
{
    atexit(write_last_file);
    init();
    spawn_and_disconnect(2, MPI_INFO_NULL);
    if (parent == MPI_COMM_NULL) {
        MPI_Finalize();
        if (strcmp(words[1], "_exit") == 0) {
            write_last_file();
            _exit(0);
        } else if (strcmp(words[1], "quietly") == 0) {
            puts("finalized");
        }
        return;
    }
    await_file("parent-has-finished");
    usleep(300000); /* for the step to end, if it is going to */
    if (strcmp(words[1], "abort") == 0) {
        MPI_Abort(WORLD, 7);
    } else if (strcmp(words[1], "grandchildren") == 0) {
        words[1] = "well";
        MPI_Comm children = spawn(2, MPI_INFO_NULL, WORLD, MPI_ERRCODES_IGNORE);
        MPI_Comm_disconnect(&children);
    }
    MPI_Finalize();
    puts("child has finished");
    exit(strcmp(words[1], "status") == 0 && rank == 1 ? 5 : 0);
}

/* sessions HOW: nobody calls MPI_Init, unless HOW is "then-init", when the children do so after their
 * session. */
static void sessions(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm own;
    int sum;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "own", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &own);
    MPI_Group_free(&group);
    MPI_Comm_get_parent(&parent);
    const int is_child = parent != MPI_COMM_NULL;
    MPI_Comm other = is_child ? parent : spawn(2, MPI_INFO_NULL, own, MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&own);
    const int uses_init = is_child && strcmp(words[1], "then-init") == 0;
    if (uses_init) {
        MPI_Session_finalize(&session);
        init();
        other = parent;
    }
    MPI_Allreduce(&(int){is_child ? 10 : 1}, &sum, 1, MPI_INT, MPI_SUM, other);
    printf("%s %d\n", is_child ? "child" : "parent", sum);
    MPI_Comm_disconnect(&other);
    uses_init ? MPI_Finalize() : MPI_Session_finalize(&session);
}

/* place COUNT [KEY VALUE]... [then COUNT [KEY VALUE]...]...: for each spawn, prints the children's nodes in
 * the order of their ranks, and a dash for each that was left out. Children linger after they have
 * disconnected.
 */
static void place(void)
{
    enum { MOST = 16 };
    char names[MOST][MPI_MAX_PROCESSOR_NAME];
    init();
    if (parent != MPI_COMM_NULL) {
        MPI_Gather(node_name(), sizeof names[0], MPI_CHAR, NULL, 0, MPI_CHAR, 0, parent);
        MPI_Comm_disconnect(&parent);
        usleep(200000);
        MPI_Finalize();
        return;
    }
    for (char** word = words; *word != NULL;) {
        const int count = atoi(word[1]);
        int codes[MOST];
        int started;
        MPI_Info info;
        MPI_Info_create(&info);
        for (word += 2; *word != NULL && strcmp(*word, "then") != 0; word += 2) {
            MPI_Info_set(info, word[0], word[1]);
        }
        MPI_Comm children = spawn(count, info, WORLD, memset(codes, -1, sizeof codes));
        MPI_Info_free(&info);
        MPI_Comm_remote_size(children, &started);
        MPI_Gather(NULL, 0, MPI_CHAR, names, sizeof names[0], MPI_CHAR, rank == 0 ? MPI_ROOT : MPI_PROC_NULL,
                   children);
        for (int index = 0; index < count; index++) {
            if (codes[index] != (index < started ? MPI_SUCCESS : MPI_ERR_SPAWN)) {
                printf("rank %d has the code %d for child %d\n", rank, codes[index], index);
            }
            if (rank == 0) {
                printf("%s%c", index < started ? names[index] : "-", index + 1 < count ? ' ' : '\n');
            }
        }
        MPI_Comm_disconnect(&children);
    }
    MPI_Finalize();
}

static void print_variables(const char* role)
{
    for (char** name = words + 2; *name != NULL; name++) {
        printf("%s %s=%s\n", role, *name, getenv(*name) != NULL ? getenv(*name) : "");
    }
}

/* variables HOST NAME...: the root prints their values, and so does a child on that host, as it starts. */
static void variables(void)
{
    MPI_Info info;
    if (getenv("HAS_PARENT") != NULL) {
        print_variables("child");
    }
    setenv("HAS_PARENT", "yes", 1);
    init();
    if (parent == MPI_COMM_NULL && rank == 0) {
        print_variables("parent");
    }
    MPI_Info_create(&info);
    MPI_Info_set(info, "host", words[1]);
    spawn_and_disconnect(1, info);
    MPI_Info_free(&info);
    MPI_Finalize();
}

static int count_descriptors(void)
{
    int count = 0;
    DIR* folder = opendir("/proc/self/fd");
    while (readdir(folder) != NULL) {
        count++;
    }
    closedir(folder);
    return count;
}

static long address_space_in_kibibytes(void)
{
    long pages = 0;
    FILE* file = fopen("/proc/self/statm", "r");
    const int found = fscanf(file, "%ld", &pages);
    fclose(file);
    return found * pages * (getpagesize() / 1024);
}

/* growth HOW: prints how many KiB and descriptors twelve more spawns have cost. The children end by "exit" or
 * by "_exit".
 */
static void growth(void)
{
    long space = 0;
    int descriptors = 0;
    init();
    if (parent != MPI_COMM_NULL) {
        spawn_and_disconnect(1, MPI_INFO_NULL);
        MPI_Finalize();
        strcmp(words[1], "exit") == 0 ? exit(0) : _exit(0);
    }
    for (int turn = 0; turn < 15; turn++) {
        if (turn == 3) {
            space = address_space_in_kibibytes();
            descriptors = count_descriptors();
        }
        spawn_and_disconnect(1, MPI_INFO_NULL);
    }
    printf("%ld %d\n", address_space_in_kibibytes() - space, count_descriptors() - descriptors);
    MPI_Finalize();
}

#define SCENE(name)                                                                                          \
    if (argc > 2 && strcmp(argv[1], #name) == 0) {                                                           \
        name();                                                                                              \
        return 0;                                                                                            \
    }

int main(int argc, char** argv)
{
    self = argv[0];
    words = argv + 1;
    SCENE(outlive)
    SCENE(sessions)
    SCENE(place)
    SCENE(variables)
    SCENE(growth)
    return 2;
}

/* dynamic SCENE [WORD...]: plays one scene with dynamic processes. A child is this program in the same scene.
 */
#define _GNU_SOURCE
#include <mpi.h>

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define EXPECT_ERROR(call, error_class, words) expect_error(__LINE__, call, error_class, words)

static char* self;
static char** words; /* the scene and what follows it */
static MPI_Comm parent;
static int rank;
static int size;

static void fail(int line, const char* text)
{
    fprintf(stderr, "line %d, rank %d of %d: %s\n", line, rank, size, text);
    MPI_Abort(WORLD, 1);
}

static void expect_error(int line, int code, int expected, const char* part)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    int actual;
    MPI_Error_class(code, &actual);
    MPI_Error_string(code, text, &length);
    if (actual != expected || strstr(text, part) == NULL) {
        fail(line, text);
    }
}

static void return_errors(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

/* It stays valid until the next call. */
static MPI_Info hint(const char* key, const char* value)
{
    static MPI_Info info = MPI_INFO_NULL;
    if (info != MPI_INFO_NULL) {
        MPI_Info_free(&info);
    }
    if (value != NULL) {
        MPI_Info_create(&info);
        MPI_Info_set(info, key, value);
    }
    return info;
}

static MPI_Comm spawn(int count, MPI_Info info, MPI_Comm comm)
{
    MPI_Comm children;
    EXPECT(MPI_Comm_spawn(self, words, count, info, 0, comm, &children, MPI_ERRCODES_IGNORE) == MPI_SUCCESS);
    return children;
}

static MPI_Comm parent_or_spawn(int count, MPI_Info info)
{
    return parent != MPI_COMM_NULL ? parent : spawn(count, info, WORLD);
}

static MPI_Comm merge(MPI_Comm comm, int high)
{
    MPI_Comm merged;
    MPI_Intercomm_merge(comm, high, &merged);
    return merged;
}

/* Every pair of both groups swaps a small message and a large one. Gives how many they are. */
static int converse(MPI_Comm comm)
{
    enum { count = 40000 };
    MPI_Comm all = merge(comm, 0);
    int own;
    int members;
    int sum;
    int* data = malloc(2 * count * sizeof *data);
    MPI_Comm_rank(all, &own);
    MPI_Comm_size(all, &members);
    for (int step = 1; step < members; step++) {
        const int from = (own + members - step) % members;
        for (int length = 1; length <= count; length += count - 1) {
            for (int index = 0; index < length; index++) {
                data[index] = index * members + own;
            }
            MPI_Sendrecv(data, length, MPI_INT, (own + step) % members, 0, data + count, length, MPI_INT,
                         from, 0, all, MPI_STATUS_IGNORE);
            for (int index = 0; index < length; index++) {
                EXPECT(data[count + index] == index * members + from);
            }
        }
    }
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, all);
    EXPECT(sum == members * (members - 1) / 2);
    MPI_Comm_free(&all);
    free(data);
    return members;
}

static int mappings_of(const char* name)
{
    char line[1024];
    int count = 0;
    FILE* maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps) != NULL) {
        count += strstr(line, name) != NULL;
    }
    fclose(maps);
    return count;
}

/* arguments FOLDER-OF-THE-PROGRAM: each child prints what it was given. */
static void arguments(void)
{
    if (parent == MPI_COMM_NULL) {
        char* commands[] = {strrchr(self, '/') + 1, self};
        char* first[] = {words[0], "two words", "", "$HOME", NULL};
        char* second[] = {words[0], NULL};
        char** lists[] = {first, second};
        int codes[] = {-1, -1, -1};
        MPI_Info infos[] = {hint("path", words[1]), MPI_INFO_NULL};
        MPI_Comm children;
        const struct rlimit limit = {777, 777};
        MPI_Info_set(infos[0], "wdir", "/usr");
        setenv("SET_BY_PARENT", "yes", 1);
        setrlimit(RLIMIT_NOFILE, &limit);
        MPI_Comm_spawn_multiple(2, commands, lists, (int[]){1, 2}, infos, size - 1, WORLD, &children, codes);
        EXPECT(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS && codes[2] == MPI_SUCCESS);
        EXPECT(converse(children) == size + 3);
        MPI_Comm_disconnect(&children);
        return;
    }
    char text[1024];
    int* application;
    int length;
    struct rlimit limit;
    MPI_Comm again;
    MPI_Comm_get_parent(&again);
    EXPECT(again == parent);
    MPI_Comm_get_name(parent, text, &length);
    EXPECT(strcmp(text, "MPI_COMM_PARENT") == 0);
    converse(parent);
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&again);
    EXPECT(again == MPI_COMM_NULL);

    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &application, &length);
    getrlimit(RLIMIT_NOFILE, &limit);
    printf("%d/%d %d %s %s %d", rank, size, *application, getcwd(text, sizeof text), getenv("SET_BY_PARENT"),
           (int)limit.rlim_max);
    for (char** word = words + 1; *word != NULL; word++) {
        printf(" [%s]", *word);
    }
    printf("\n");
}

/* places COUNT [HOSTS]: each process prints its role, its node, how many share it, and if it has a network.
 */
static void places(void)
{
    char name[MPI_MAX_PROCESSOR_NAME];
    int neighbours;
    MPI_Comm node;
    MPI_Comm other = parent_or_spawn(atoi(words[1]), hint("host", words[2]));
    converse(other);
    MPI_Comm_split_type(merge(other, 0), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Get_processor_name(name, &neighbours);
    MPI_Comm_size(node, &neighbours);
    printf("%s %s %d %s\n", parent == MPI_COMM_NULL ? "parent" : "child", name, neighbours,
           mappings_of("libfabric") > 0 ? "network" : "memory");
}

static void refusals(void)
{
    MPI_Comm children = WORLD;
    int codes[2] = {0};
    if (parent == MPI_COMM_NULL) {
#define SPAWN(command, count, info)                                                                          \
    MPI_Comm_spawn(command, MPI_ARGV_NULL, count, info, 0, WORLD, &children, codes)
        return_errors();
        EXPECT_ERROR(SPAWN("/no/such", 2, MPI_INFO_NULL), MPI_ERR_SPAWN, "No such file");
        EXPECT(children == MPI_COMM_NULL && (rank != 0 || codes[1] == MPI_ERR_SPAWN));
        EXPECT_ERROR(SPAWN("/etc/passwd", 1, MPI_INFO_NULL), MPI_ERR_SPAWN, "Permission denied");
        EXPECT_ERROR(SPAWN("true", 2, MPI_INFO_NULL), MPI_ERR_SPAWN, "status 0 without calling MPI_Init");
        EXPECT_ERROR(SPAWN("false", 1, MPI_INFO_NULL), MPI_ERR_SPAWN, "status 1 without calling MPI_Init");
        EXPECT_ERROR(SPAWN(self, 1, hint("wdir", "/no/such")), MPI_ERR_SPAWN, "working folder /no/such");
        EXPECT_ERROR(SPAWN(self, 1, hint("host", "nowhere.invalid")), MPI_ERR_SPAWN,
                     "nowhere.invalid is not");
        EXPECT_ERROR(SPAWN(self, -1, MPI_INFO_NULL), MPI_ERR_ARG, "maxprocs is -1");
        EXPECT_ERROR(SPAWN(self, 2000000000, MPI_INFO_NULL), MPI_ERR_ARG, "one call starts 1 to");
        EXPECT_ERROR(SPAWN(NULL, 1, MPI_INFO_NULL), MPI_ERR_ARG, "null or empty");

        char* commands[] = {self, "true"};
        char** lists[] = {words, words};
        MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL};
        EXPECT_ERROR(
            MPI_Comm_spawn_multiple(2, commands, lists, (int[]){1, 1}, infos, 0, WORLD, &children, codes),
            MPI_ERR_SPAWN, "without calling MPI_Init");
    }
    converse(parent_or_spawn(1, MPI_INFO_NULL));
}

/* The parents spawn two jobs, and the second spawns a third. Those meet the first only through others. */
static void cousins(void)
{
    char* roles[][3] = {{words[0], "first"}, {words[0], "second"}, {words[0], "third"}};
    const char* role = words[1] != NULL ? words[1] : "parent";
    MPI_Comm met;
    if (strcmp(role, "parent") == 0) {
        words = roles[0];
        MPI_Comm side = merge(spawn(2, MPI_INFO_NULL, WORLD), 0);
        words = roles[1];
        MPI_Intercomm_create(side, 0, spawn(2, MPI_INFO_NULL, WORLD), 0, 7, &met);
        EXPECT(converse(met) == size + 5);
        return;
    }
    if (strcmp(role, "second") == 0) {
        words = roles[2];
        MPI_Intercomm_create(merge(spawn(1, MPI_INFO_NULL, WORLD), 0), 0, parent, 0, 7, &met);
    } else {
        MPI_Intercomm_create(merge(parent, 1), 0, MPI_COMM_NULL, 0, 7, &met);
    }
    converse(met);
}

/* Children that have gone leave no shared memory behind. */
static void succession(void)
{
    for (int turn = 0; turn < (parent == MPI_COMM_NULL ? 20 : 1); turn++) {
        MPI_Comm other = parent_or_spawn(1, MPI_INFO_NULL);
        converse(other);
        MPI_Comm_disconnect(&other);
    }
    EXPECT(mappings_of("memfd:moor") < 12);
}

static void* spawn_in_thread(void* comm)
{
    MPI_Comm children = spawn(2, MPI_INFO_NULL, *(MPI_Comm*)comm);
    converse(children);
    MPI_Comm_disconnect(&children);
    return NULL;
}

static void threads(void)
{
    pthread_t ids[3];
    MPI_Comm comms[3];
    if (parent != MPI_COMM_NULL) {
        converse(parent);
        MPI_Comm_disconnect(&parent);
        return;
    }
    for (int index = 0; index < 3; index++) {
        MPI_Comm_dup(WORLD, &comms[index]);
        pthread_create(&ids[index], NULL, spawn_in_thread, &comms[index]);
    }
    for (int index = 0; index < 3; index++) {
        pthread_join(ids[index], NULL);
    }
}

/* ending HOW [HOSTS]: the children outlive their parents, or fail in that way. */
static void ending(void)
{
    MPI_Comm other = parent_or_spawn(2, hint("host", words[2]));
    if (parent != MPI_COMM_NULL && rank == 1 && strcmp(words[1], "abort") == 0) {
        MPI_Abort(WORLD, 7);
    } else if ((parent != MPI_COMM_NULL && rank == 1 && strcmp(words[1], "crash") == 0) ||
               (parent == MPI_COMM_NULL && rank == 0 && strcmp(words[1], "orphan") == 0)) {
        raise(SIGKILL);
    }
    MPI_Comm_disconnect(&other);
    if (parent != MPI_COMM_NULL) {
        MPI_Finalize();
        usleep(300000);
        printf("child %d has finished\n", rank);
        exit(strcmp(words[1], "status") == 0 ? 5 : 0);
    }
}

/* Rank 0 of the `talkers` sends to all of the other group, which is slow to listen. Nobody disconnects. */
static void say_last_words(MPI_Comm other, int is_talker)
{
    int listeners;
    MPI_Comm_remote_size(other, &listeners);
    usleep(is_talker ? 0 : 200000);
    for (int number = 0; number < 300; number++) {
        int heard = -1;
        for (int to = 0; is_talker && rank == 0 && to < listeners; to++) {
            MPI_Send(&number, 1, MPI_INT, to, 0, other);
        }
        if (!is_talker) {
            MPI_Recv(&heard, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
            EXPECT(heard == number);
        }
    }
}

static void last_words(void)
{
    say_last_words(parent_or_spawn(2, MPI_INFO_NULL), parent != MPI_COMM_NULL);
}

/* MPI_Comm_disconnect completes transfers whose requests were freed. */
static void freed_requests(void)
{
    static char data[1 << 22];
    MPI_Request request;
    MPI_Comm other = parent_or_spawn(1, MPI_INFO_NULL);
    if (parent != MPI_COMM_NULL) {
        MPI_Isend(memset(data, 'x', sizeof data), sizeof data, MPI_CHAR, 0, 0, other, &request);
    } else {
        MPI_Irecv(data, sizeof data, MPI_CHAR, 0, 0, other, &request);
    }
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&other);
    EXPECT(data[0] == 'x' && data[sizeof data - 1] == 'x');
    memset(data, 0, sizeof data);
}

static void ports(void)
{
    char port[MPI_MAX_PORT_NAME];
    char found[MPI_MAX_PORT_NAME + 4] = " ";
    MPI_Comm other;
    return_errors();
    if (parent != MPI_COMM_NULL) {
        EXPECT(MPI_Lookup_name("a service/of ours", MPI_INFO_NULL, found + 1) == MPI_SUCCESS);
        MPI_Comm_disconnect(&parent);
        for (int turn = 0; turn < 3; turn++) {
            EXPECT(MPI_Comm_connect(turn == 0 ? strcat(found, "\r\n") : found, MPI_INFO_NULL, 1, WORLD,
                                    &other) == 0);
            converse(other);
            MPI_Comm_disconnect(&other);
        }
        return;
    }
    MPI_Open_port(MPI_INFO_NULL, port);
    EXPECT_ERROR(MPI_Lookup_name("nobody", MPI_INFO_NULL, found), MPI_ERR_NAME, "nobody");
    EXPECT_ERROR(MPI_Unpublish_name("nobody", MPI_INFO_NULL, port), MPI_ERR_SERVICE, "nobody");
    EXPECT_ERROR(MPI_Comm_connect("host:27", MPI_INFO_NULL, 0, WORLD, &other), MPI_ERR_PORT,
                 "is not one that");
    if (rank == 0) {
        EXPECT(MPI_Publish_name("a service/of ours", MPI_INFO_NULL, port) == MPI_SUCCESS);
        EXPECT_ERROR(MPI_Unpublish_name("a service/of ours", MPI_INFO_NULL, "x"), MPI_ERR_SERVICE, "another");
    }
    other = spawn(2, MPI_INFO_NULL, WORLD);
    MPI_Comm_disconnect(&other);
    for (int turn = 0; turn < 3; turn++) {
        EXPECT(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other) == MPI_SUCCESS);
        EXPECT(converse(other) == size + 2);
        MPI_Comm_disconnect(&other);
    }
    EXPECT(rank != 0 || MPI_Unpublish_name("a service/of ours", MPI_INFO_NULL, port) == MPI_SUCCESS);
    MPI_Close_port(port);
    EXPECT_ERROR(MPI_Close_port(port), MPI_ERR_PORT, "is not open");
    EXPECT_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &other), MPI_ERR_PORT, "it has been closed");
}

static void timeouts(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    return_errors();
    MPI_Open_port(MPI_INFO_NULL, port);
    EXPECT_ERROR(MPI_Comm_connect(port, hint("timeout", "soon"), 0, WORLD, &other), MPI_ERR_INFO_VALUE,
                 "soon");
    EXPECT_ERROR(MPI_Comm_connect(port, hint("timeout", "1"), 0, WORLD, &other), MPI_ERR_PORT, "within 1 s");
    /* The caller that gave up is still in the queue. */
    EXPECT_ERROR(MPI_Comm_accept(port, hint("timeout", "1"), 0, WORLD, &other), MPI_ERR_PORT, "nobody has");
}

/* A parent and its child meet again over a socket, which is theirs to use afterwards. */
static void join(void)
{
    struct sockaddr_un address = {AF_UNIX, {0}};
    int end = socket(AF_UNIX, SOCK_STREAM, 0);
    char letter = 0;
    MPI_Comm joined;
    MPI_Comm other = parent_or_spawn(1, MPI_INFO_NULL);
    if (parent == MPI_COMM_NULL) {
        snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "moor-test/%d", getpid());
        EXPECT(bind(end, (struct sockaddr*)&address, sizeof address) == 0 && listen(end, 1) == 0);
        MPI_Ssend(&address, sizeof address, MPI_BYTE, 0, 0, other);
        end = accept(end, NULL, NULL);
    } else {
        MPI_Recv(&address, sizeof address, MPI_BYTE, 0, 0, other, MPI_STATUS_IGNORE);
        EXPECT(connect(end, (struct sockaddr*)&address, sizeof address) == 0);
    }
    MPI_Comm_join(end, &joined);
    EXPECT(write(end, "x", 1) == 1 && converse(joined) == 2 && read(end, &letter, 1) == 1 && letter == 'x');
    MPI_Comm_disconnect(&joined);
    return_errors();
    EXPECT_ERROR(MPI_Comm_join(STDIN_FILENO, &joined), MPI_ERR_ARG, "not a connected socket");
}

/* Says "met", and then swaps messages with the other group until there is a file named "enough". */
static void chat(MPI_Comm other)
{
    printf("met\n");
    for (int is_enough = 0; !is_enough; usleep(20000)) {
        MPI_Comm all = merge(other, 0);
        is_enough = access("enough", F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &is_enough, 1, MPI_INT, MPI_MAX, all);
        MPI_Comm_free(&all);
    }
}

/* chatter HOST */
static void chatter(void)
{
    chat(parent_or_spawn(1, hint("host", words[1])));
}

/* `how` is what the client does: "disconnect", "chat", "finalize", "crash", or "crash-later", once
 * disconnected. */
static void do_business(MPI_Comm other, int is_client, const char* how)
{
    const int members = converse(other);
    if (is_client && strcmp(how, "crash") == 0) {
        raise(SIGKILL);
    }
    if (strcmp(how, "chat") == 0) {
        chat(other);
    }
    say_last_words(other, is_client);
    if (strcmp(how, "finalize") != 0) {
        MPI_Comm_disconnect(&other);
    }
    if (strcmp(how, "crash-later") == 0) {
        is_client ? raise(SIGKILL) : usleep(300000);
    }
    if (rank == 0) {
        printf("%d have talked\n", members);
    }
}

/* serve HOW: prints the name of a port, publishes it, and accepts one client. */
static void serve(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm client;
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("server", MPI_INFO_NULL, port);
        printf("%s\n", port);
    }
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &client);
    do_business(client, 0, words[1]);
}

/* call HOW [PORT]: with no port, it looks the name up. */
static void call(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm server;
    if (words[2] == NULL) {
        MPI_Lookup_name("server", MPI_INFO_NULL, port);
    }
    MPI_Comm_connect(words[2] != NULL ? words[2] : port, MPI_INFO_NULL, 0, WORLD, &server);
    do_business(server, 1, words[1]);
}

/* join_socket DESCRIPTOR: joins whichever program has the other end. */
static void join_socket(void)
{
    MPI_Comm joined;
    MPI_Comm_join(atoi(words[1]), &joined);
    EXPECT(converse(joined) == 2);
    MPI_Comm_disconnect(&joined);
}

int main(int argc, char** argv)
{
#define SCENE(name)                                                                                          \
    {                                                                                                        \
#name, name                                                                                          \
    }
    static const struct {
        const char* name;
        void (*play)(void);
    } scenes[] = {SCENE(arguments),  SCENE(places),         SCENE(refusals), SCENE(cousins),
                  SCENE(succession), SCENE(threads),        SCENE(ending),   SCENE(ports),
                  SCENE(timeouts),   SCENE(join),           SCENE(serve),    SCENE(last_words),
                  SCENE(call),       SCENE(freed_requests), SCENE(chatter),  SCENE(join_socket)};
    int provided;
    self = argv[0];
    words = argv + 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t index = 0; argc > 1 && index < sizeof scenes / sizeof scenes[0]; index++) {
        if (strcmp(words[0], scenes[index].name) == 0) {
            const int level = scenes[index].play == threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
            MPI_Init_thread(&argc, &argv, level, &provided);
            MPI_Comm_get_parent(&parent);
            MPI_Comm_rank(WORLD, &rank);
            MPI_Comm_size(WORLD, &size);
            scenes[index].play();
            hint("", NULL);
            return MPI_Finalize();
        }
    }
    return 2;
}

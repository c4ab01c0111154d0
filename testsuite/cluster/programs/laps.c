/* Passes checked messages round a ring of ranks, and prints the longest round. See rounds.h. Further words:
 *
 *     poll          waits by MPI_Testall and a sleep
 *     window        also visits the next rank's window
 *     popen, fork   each rank has a child process, which it starts once it has connections
 *     spawn=N       that many spawned ranks join the ring; host=NODES says where they run
 *     accept        the ranks of another job join the ring; the port's name is in NAME.port
 *     connect=FILE  joins the ring of the job whose port is named in that file
 *
 * While NAME.compute exists, the odd ranks compute with their messages under way.
 */
#include "rounds.h"

#include <sys/wait.h>

static MPI_Comm ring = MPI_COMM_WORLD;
static MPI_Comm relatives = MPI_COMM_NULL;
static FILE* child_input;

static void spawn(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    if (option("host") != NULL) {
        MPI_Info_set(info, "host", option("host"));
    }
    MPI_Comm_spawn(command[0], command + 1, atoi(option("spawn")), info, 0, MPI_COMM_WORLD, &relatives,
                   MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
}

static void accept_job(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        FILE* file = fopen(file_of("port"), "w");
        expect(file != NULL && fputs(port, file) != EOF && fclose(file) == 0, "the port's file");
    }
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &relatives);
}

static void connect_to_job(void)
{
    char port[MPI_MAX_PORT_NAME];
    FILE* file = fopen(option("connect"), "r");
    expect(file != NULL && fgets(port, sizeof port, file) != NULL && fclose(file) == 0, "the port's file");
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &relatives);
}

static void meet_relatives(void)
{
    MPI_Comm_get_parent(&relatives);
    const int comes_last = relatives != MPI_COMM_NULL || option("connect") != NULL;
    if (option("spawn") != NULL && relatives == MPI_COMM_NULL) {
        spawn();
    } else if (option("accept") != NULL) {
        accept_job();
    } else if (option("connect") != NULL) {
        connect_to_job();
    }
    if (relatives != MPI_COMM_NULL) {
        MPI_Intercomm_merge(relatives, comes_last, &ring);
        MPI_Comm_rank(ring, &rank);
        MPI_Comm_size(ring, &size);
    }
}

/* The child lives until its input ends. A plain fork holds even the descriptors that close on exec. */
static void start_child(void)
{
    if (option("popen") != NULL) {
        child_input = popen("cat >/dev/null", "w");
        expect(child_input != NULL, "popen");
    } else if (option("fork") != NULL) {
        int ends[2];
        expect(pipe(ends) == 0, "a pipe");
        const pid_t child = fork();
        if (child == 0) {
            char byte;
            close(ends[1]);
            _exit((int)read(ends[0], &byte, 1));
        }
        expect(child > 0, "fork");
        close(ends[0]);
        child_input = fdopen(ends[1], "w");
    }
}

static void end_child(void)
{
    int status = 0;
    if (option("popen") != NULL) {
        status = pclose(child_input);
    } else if (option("fork") != NULL) {
        fclose(child_input);
        wait(&status);
    }
    expect(status == 0, "the child's status");
}

static void await(int count, MPI_Request* requests)
{
    MPI_Status statuses[2];
    if (option("poll") == NULL) {
        MPI_Waitall(count, requests, statuses);
        return;
    }
    for (int is_done = 0; !is_done; usleep(20000)) {
        MPI_Testall(count, requests, &is_done, statuses);
    }
}

/* A buffer is poisoned as soon as it is given back, so that a late read or write of it shows. */
static void pass_on(word* out, word* in)
{
    const int previous = (rank + size - 1) % size;
    MPI_Request requests[2];
    expect(holds(in, length, poison), "a buffer that was given back");
    fill(out, length, key_of(rank));
    MPI_Irecv(in, length, MPI_UNSIGNED_LONG, previous, 0, ring, &requests[0]);
    MPI_Isend(out, length, MPI_UNSIGNED_LONG, (rank + 1) % size, 0, ring, &requests[1]);
    while (rank % 2 == 1 && has_file("compute")) {
    }
    await(2, requests);
    fill(out, length, poison);
    expect(holds(in, length, key_of(previous)), "a message");
    fill(in, length, poison);
}

/* It is nonblocking because one blocking call would notice a fault on behalf of a program that polls. */
static int agree_to_stop(void)
{
    int stop = rank == 0 && has_file("stop");
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_LOR, ring, &request);
    await(1, &request);
    return stop;
}

int main(int count, char** words)
{
    begin(count, words);
    meet_relatives();
    word* out = new_buffer();
    word* in = new_buffer();
    word* own = NULL;
    MPI_Win win = option("window") != NULL ? new_window(ring, &own) : MPI_WIN_NULL;

    for (int stop = 0; !stop;) {
        const double began = MPI_Wtime();
        pass_on(out, in);
        if (win != MPI_WIN_NULL) {
            visit(win, (rank + 1) % size, out);
        }
        stop = agree_to_stop();
        if (round_number == 0) {
            start_child();
        }
        end_round(began);
    }

    MPI_Allreduce(MPI_IN_PLACE, &longest_round, 1, MPI_DOUBLE, MPI_MAX, ring);
    if (rank == 0) {
        printf("%.3f\n", longest_round);
    }
    end_child();
    if (win != MPI_WIN_NULL) {
        MPI_Win_free(&win);
    }
    if (relatives != MPI_COMM_NULL) {
        MPI_Comm_free(&ring);
        MPI_Comm_disconnect(&relatives);
    }
    free(out);
    free(in);
    return MPI_Finalize();
}

/* Rank 0 depends on rank 1, which stays outside MPI, and prints the longest round. See rounds.h. The modes:
 *
 *     target  rank 0 visits the window of rank 1, which makes no call until NAME.over exists
 *     sender  after each MPI_Send, rank 1 makes no call until NAME.rounds shows that the message has arrived
 */
#include "rounds.h"

#include <sys/stat.h>

static void announce_end(void)
{
    FILE* file = fopen(file_of("over"), "w");
    expect(file != NULL && fclose(file) == 0, "the file that ends the job");
}

static void access_a_passive_target(word* buffer)
{
    word* own;
    MPI_Win win = new_window(MPI_COMM_WORLD, &own);
    if (rank == 0) {
        while (!has_file("stop")) {
            const double began = MPI_Wtime();
            visit(win, 1, buffer);
            end_round(began);
        }
        announce_end();
    }
    while (!has_file("over")) {
        usleep(10000);
    }
    MPI_Win_free(&win);
}

static long rounds_counted(void)
{
    struct stat status;
    return stat(file_of("rounds"), &status) == 0 ? status.st_size : 0;
}

/* The tag says whether the message is the last. */
static void send_and_leave(word* buffer)
{
    for (int is_last = 0; !is_last;) {
        const double began = MPI_Wtime();
        if (rank == 0) {
            MPI_Status status;
            MPI_Recv(buffer, length, MPI_UNSIGNED_LONG, 1, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
            expect(holds(buffer, length, key_of(1)), "a message");
            is_last = status.MPI_TAG;
        } else {
            is_last = has_file("stop");
            fill(buffer, length, key_of(1));
            MPI_Send(buffer, length, MPI_UNSIGNED_LONG, 0, is_last, MPI_COMM_WORLD);
            fill(buffer, length, poison);
            while (rounds_counted() <= round_number) {
                usleep(1000);
            }
        }
        end_round(began);
    }
}

int main(int count, char** words)
{
    begin(count, words);
    expect(size == 2, "the number of ranks");
    word* buffer = new_buffer();
    if (option("target") != NULL) {
        access_a_passive_target(buffer);
    } else {
        send_and_leave(buffer);
    }
    if (rank == 0) {
        printf("%.3f\n", longest_round);
    }
    free(buffer);
    return MPI_Finalize();
}

/* Ranks 2K and 2K+1 exchange checked messages, and wait for no other pair. See rounds.h.
 *
 * Every tenth message has the full length, and the others one word. With callers=N, each of the first N ranks
 * also keeps a small note travelling to the last rank and back, for which it never waits. At the end, each
 * rank prints "RANK LONGEST-ROUND ECHOES".
 */
#include "rounds.h"

enum { go_on_tag, stop_tag, note_tag, echo_tag };

static word echoes;
static word echo;
static MPI_Request note_requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
static MPI_Comm notes;

static int is_note_back(void)
{
    const int was_away = note_requests[0] != MPI_REQUEST_NULL;
    int is_back;
    MPI_Status statuses[2];
    MPI_Testall(2, note_requests, &is_back, statuses);
    if (was_away && is_back) {
        expect(echo == echoes++, "an echo");
    }
    return is_back;
}

static void send_note(void)
{
    MPI_Irecv(&echo, 1, MPI_UNSIGNED_LONG, size - 1, echo_tag, notes, &note_requests[0]);
    MPI_Isend(&echoes, 1, MPI_UNSIGNED_LONG, size - 1, note_tag, notes, &note_requests[1]);
}

static void answer_notes(void)
{
    for (int has_note = rank == size - 1; has_note;) {
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, note_tag, notes, &has_note, &status);
        if (has_note) {
            word note;
            MPI_Recv(&note, 1, MPI_UNSIGNED_LONG, status.MPI_SOURCE, note_tag, notes, MPI_STATUS_IGNORE);
            MPI_Send(&note, 1, MPI_UNSIGNED_LONG, status.MPI_SOURCE, echo_tag, notes);
        }
    }
}

/* Gives whether either of the two would stop. */
static int exchange(word* out, word* in)
{
    const int partner = rank ^ 1;
    const int count = round_number % 10 == 0 ? length : 1;
    const int stop = has_file("stop");
    MPI_Status status;
    fill(out, count, key_of(rank));
    MPI_Sendrecv(out, count, MPI_UNSIGNED_LONG, partner, stop ? stop_tag : go_on_tag, in, count,
                 MPI_UNSIGNED_LONG, partner, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    expect(holds(in, count, key_of(partner)), "a message");
    return stop || status.MPI_TAG == stop_tag;
}

/* The last rank answers until every note is back. */
static void settle_notes(void)
{
    while (!is_note_back()) {
        usleep(10000);
    }
    MPI_Request barrier;
    MPI_Ibarrier(notes, &barrier);
    for (int is_over = 0; !is_over; usleep(10000)) {
        answer_notes();
        MPI_Test(&barrier, &is_over, MPI_STATUS_IGNORE);
    }
}

int main(int count, char** words)
{
    begin(count, words);
    expect(size % 2 == 0, "the number of ranks");
    const int is_caller = option("callers") != NULL && rank < atoi(option("callers"));
    word* out = new_buffer();
    word* in = new_buffer();
    MPI_Comm_dup(MPI_COMM_WORLD, &notes);
    MPI_Barrier(MPI_COMM_WORLD);

    for (int stop = 0; !stop;) {
        const double began = MPI_Wtime();
        stop = exchange(out, in);
        if (is_caller && is_note_back()) {
            send_note();
        }
        answer_notes();
        end_round(began);
    }

    settle_notes();
    printf("%d %.3f %lu\n", rank, longest_round, echoes);
    MPI_Comm_free(&notes);
    free(out);
    free(in);
    return MPI_Finalize();
}

/* Point-to-point cases, between ranks 0 and 1 unless they say otherwise. */
#include "bench.h"

enum { WINDOW = 64, POSTED = 4096, PAGE = 4 * KIB, BEYOND_CACHES = 128 * MIB };

static void ack_to_0(void)
{
    if (rank == 1) {
        MPI_Send(NULL, 0, MPI_BYTE, 0, POSTED, WORLD);
    }
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, POSTED, WORLD, MPI_STATUS_IGNORE);
    }
}

static double pingpong_of_a_word(long repeats)
{
    double t = start();
    for (long i = 0; i < repeats; i++) {
        word out = ++serial;
        word in = 0;
        if (rank == 0) {
            MPI_Send(&out, 1, MPI_INT64_T, 1, 0, WORLD);
        }
        if (rank < 2) {
            MPI_Recv(&in, 1, MPI_INT64_T, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(in == out);
        }
        if (rank == 1) {
            MPI_Send(&out, 1, MPI_INT64_T, 0, 0, WORLD);
        }
    }
    return (now() - t) / 2;
}

enum buffers { warm, rewritten, cold };

static void send_words(word* data, int n, enum buffers buffers)
{
    if (buffers == rewritten) {
        fill(data, n, serial);
    }
    if (n > 0) {
        stamp(data, n, serial);
    }
    MPI_Send(data, n, MPI_INT64_T, 1 - rank, 0, WORLD);
}

static void receive_words(word* data, int n, enum buffers buffers)
{
    MPI_Recv(data, n, MPI_INT64_T, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(n == 0 || stamped(data, n, serial));
    CHECK(buffers != rewritten || filled(data, n, serial));
}

/* Rewritten buffers are written in full before each send and read in full after each receive, on the clock.
 * Cold ones are taken in turn from more memory than the caches hold. */
static double relay(long repeats, size_t bytes, enum buffers buffers)
{
    static size_t turn;
    const size_t stride = (bytes / PAGE + 2) * PAGE;
    const size_t places = buffers == cold ? BEYOND_CACHES / stride + 1 : 1;
    reserve(places * stride);
    const double t = start();
    for (long i = 0; i < repeats; i++) {
        const size_t place = ++turn % places * stride / sizeof(word);
        serial++;
        if (rank == 0) {
            send_words(outbox + place, words(bytes), buffers);
        }
        if (rank < 2) {
            receive_words(inbox + place, words(bytes), buffers);
        }
        if (rank == 1) {
            send_words(outbox + place, words(bytes), buffers);
        }
    }
    return (now() - t) / 2;
}

double pingpong(long repeats, size_t bytes)
{
    return bytes == sizeof(word) ? pingpong_of_a_word(repeats) : relay(repeats, bytes, warm);
}

double pingpong_rewritten(long repeats, size_t bytes)
{
    return relay(repeats, bytes, rewritten);
}

double pingpong_cold(long repeats, size_t bytes)
{
    return relay(repeats, bytes, cold);
}

/* Windows of nonblocking sends from rank 0 to rank 1, each to and from its own buffer. */
double stream(long repeats, size_t bytes)
{
    int n = words(bytes);
    int window = bytes <= 8 ? WINDOW : bytes <= 64 * KIB ? 16 : 2;
    MPI_Request requests[WINDOW];
    reserve(window * bytes);
    word base = ++serial;
    for (int w = 0; w < window && rank == 0; w++) {
        fill(outbox + w * n, n, base + w);
    }
    double t = start();
    for (long i = 0; i < repeats; i++, serial += window) {
        if (rank > 1) {
            continue;
        }
        for (int w = 0; w < window; w++) {
            if (rank == 0) {
                stamp(outbox + w * n, n, serial + w);
                MPI_Isend(outbox + w * n, n, MPI_INT64_T, 1, 0, WORLD, &requests[w]);
            } else {
                MPI_Irecv(inbox + w * n, n, MPI_INT64_T, 0, 0, WORLD, &requests[w]);
            }
        }
        MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
        for (int w = 0; w < window && rank == 1; w++) {
            CHECK(stamped(inbox + w * n, n, serial + w));
        }
        ack_to_0();
    }
    t = now() - t;
    for (int w = 0; w < window && rank == 1; w++) {
        CHECK(filled(inbox + w * n, n, base + w));
    }
    return t / window;
}

/* Every second 8-byte word, with the same vector type on both sides. */
double vector(long repeats, size_t bytes)
{
    int n = words(bytes);
    int span = 2 * n - 1;
    MPI_Datatype type;
    MPI_Type_vector(n, 1, 2, MPI_INT64_T, &type);
    MPI_Type_commit(&type);
    reserve(2 * bytes);
    word base = ++serial;
    fill(outbox, span, base);
    memset(inbox, 0, 2 * bytes);
    double t = start();
    for (long i = 0; i < repeats; i++) {
        stamp(outbox, span, ++serial);
        if (rank == 0) {
            MPI_Send(outbox, 1, type, 1, 0, WORLD);
        }
        if (rank == 1) {
            MPI_Recv(inbox, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(stamped(inbox, span, serial));
        }
        ack_to_0();
    }
    t = now() - t;
    for (int i = 1; i < span - 1 && rank == 1; i++) {
        CHECK(inbox[i] == (i % 2 ? 0 : base + i));
    }
    MPI_Type_free(&type);
    return t;
}

/* Rank 1 posts POSTED tags and rank 0 sends them last first. Posting is on the clock. */
double match(long repeats, size_t bytes)
{
    static MPI_Request requests[POSTED];
    (void)bytes;
    reserve(POSTED * sizeof(word));
    double t = start();
    for (long i = 0; i < repeats; i++, serial += POSTED) {
        for (int tag = 0; tag < POSTED && rank == 1; tag++) {
            MPI_Irecv(inbox + tag, 1, MPI_INT64_T, 0, tag, WORLD, &requests[tag]);
        }
        ack_to_0();
        for (int tag = POSTED - 1; tag >= 0 && rank == 0; tag--) {
            word out = serial + tag;
            MPI_Send(&out, 1, MPI_INT64_T, 1, tag, WORLD);
        }
        if (rank == 1) {
            MPI_Waitall(POSTED, requests, MPI_STATUSES_IGNORE);
            for (int tag = 0; tag < POSTED; tag++) {
                CHECK(inbox[tag] == serial + tag);
            }
        }
        ack_to_0();
    }
    return (now() - t) / POSTED;
}

/* A step of a five-point stencil on a square of cells for each rank, whose rows have `bytes`. The ranks form
 * a ring, and swap their outer columns. Every cell counts the steps. */
double halo(long repeats, size_t bytes)
{
    const int n = words(bytes);
    const size_t width = (size_t)n + 2;
    const int left = (rank + size - 1) % size;
    const int right = (rank + 1) % size;
    MPI_Datatype column;
    MPI_Type_vector(n, 1, n + 2, MPI_INT64_T, &column);
    MPI_Type_commit(&column);
    reserve(width * n * sizeof(word));
    word* old = memset(outbox, 0, width * n * sizeof(word));
    word* new = inbox;
    double t = start();
    for (long step = 0; step < repeats; step++) {
        MPI_Request requests[4];
        MPI_Irecv(old, 1, column, left, 0, WORLD, &requests[0]);
        MPI_Irecv(old + n + 1, 1, column, right, 1, WORLD, &requests[1]);
        MPI_Isend(old + n, 1, column, right, 0, WORLD, &requests[2]);
        MPI_Isend(old + 1, 1, column, left, 1, WORLD, &requests[3]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        for (int row = 0; row < n; row++) {
            const word* here = old + row * width;
            const word* above = old + (row + n - 1) % n * width;
            const word* below = old + (row + 1) % n * width;
            for (int x = 1; x <= n; x++) {
                new[row * width + x] = (here[x - 1] + here[x + 1] + above[x] + below[x]) / 4 + 1;
            }
        }
        word corner = new[1];
        MPI_Allreduce(MPI_IN_PLACE, &corner, 1, MPI_INT64_T, MPI_MIN, WORLD);
        CHECK(corner == step + 1);
        word* const spare = old;
        old = new;
        new = spare;
    }
    t = now() - t;
    for (int row = 0; row < n; row++) {
        CHECK(old[row * width + 1] == repeats && old[row * width + n] == repeats);
    }
    MPI_Type_free(&column);
    return t;
}

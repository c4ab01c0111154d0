/* Makes a self-checking MPI program out of a file of cases. test_cases.py finds and runs each such file.
 *
 *     // ranks: 2 5
 *     #include "harness.h"
 *
 *     CASE(a_sentence_about_behaviour)
 *     {
 *         EXPECT_EQUAL(size, 2);
 *     }
 *
 * Every rank runs every case, in order, with a barrier between them. The first failure ends the job.
 * Arguments select the cases whose names contain them. Define THREAD_LEVEL first to ask for threads.
 */
#pragma once

#include <mpi.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef THREAD_LEVEL
#define THREAD_LEVEL MPI_THREAD_SINGLE
#endif

/* In MPI_COMM_WORLD. */
static int rank;
static int size;

/* Every file is built for both binary interfaces. Only the standard one defines this macro. */
#ifdef MPI_ABI_VERSION
#define BY_INTERFACE(mpich, standard) standard
#else
#define BY_INTERFACE(mpich, standard) mpich
#endif

/* A sanitizer's own memory and time would swamp the library's. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { IS_SANITIZED = 1 };
#else
enum { IS_SANITIZED = 0 };
#endif

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define EXPECT(condition) ((condition) ? (void)0 : FAIL("expected %s", #condition))
#define EXPECT_EQUAL(actual, expected)                                                                       \
    harness_equal(__LINE__, #actual, (long long)(actual), (long long)(expected))
#define EXPECT_TEXT(actual, expected) harness_text(__LINE__, #actual, actual, expected)
#define FAIL(...) harness_fail(__LINE__, __VA_ARGS__)

/* Expects the call to fail with this class, and with a message that contains `words`. For its duration,
 * MPI_COMM_WORLD and MPI_COMM_SELF return errors. Set MPI_ERRORS_RETURN on any other communicator. */
#define EXPECT_ERROR(call, error_class, words)                                                               \
    (harness_handle_errors(MPI_ERRORS_RETURN), harness_error(__LINE__, #call, call, error_class, words))

#define CASE(sentence)                                                                                       \
    static void sentence(void);                                                                              \
    __attribute__((constructor(1000 + __LINE__))) static void add_##sentence(void)                           \
    {                                                                                                        \
        static struct harness_case entry = {#sentence, sentence, NULL};                                      \
        *harness_last = &entry;                                                                              \
        harness_last = &entry.next;                                                                          \
    }                                                                                                        \
    static void sentence(void)

struct harness_case {
    const char* name;
    void (*run)(void);
    struct harness_case* next;
};

static struct harness_case* harness_first;
static struct harness_case** harness_last = &harness_first;
static struct harness_case* harness_current;

__attribute__((noreturn, format(printf, 2, 3))) static void harness_fail(int line, const char* format, ...)
{
    char text[2 * MPI_MAX_ERROR_STRING];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "not ok %s: line %d, rank %d of %d: %s\n", harness_current->name, line, rank, size, text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static inline void harness_equal(int line, const char* what, long long actual, long long expected)
{
    if (actual != expected) {
        harness_fail(line, "%s is %lld, not %lld", what, actual, expected);
    }
}

static inline void harness_text(int line, const char* what, const char* actual, const char* expected)
{
    if (strcmp(actual, expected) != 0) {
        harness_fail(line, "%s is \"%s\", not \"%s\"", what, actual, expected);
    }
}

static inline void harness_handle_errors(MPI_Errhandler handler)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

static inline void harness_error(int line, const char* call, int code, int expected, const char* words)
{
    int actual;
    int length;
    char text[MPI_MAX_ERROR_STRING];
    harness_handle_errors(MPI_ERRORS_ARE_FATAL);
    MPI_Error_class(code, &actual);
    MPI_Error_string(code, text, &length);
    if (actual != expected || strstr(text, words) == NULL) {
        harness_fail(line, "%s gave class %d and \"%s\", not class %d and \"%s\"", call, actual, text,
                     expected, words);
    }
}

static int harness_selects(int argc, char** argv)
{
    for (int index = 1; index < argc; index++) {
        if (strstr(harness_current->name, argv[index]) != NULL) {
            return 1;
        }
    }
    return argc == 1;
}

int main(int argc, char** argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, THREAD_LEVEL, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (harness_current = harness_first; harness_current != NULL; harness_current = harness_current->next) {
        if (harness_selects(argc, argv)) {
            harness_current->run();
            harness_handle_errors(MPI_ERRORS_ARE_FATAL);
            MPI_Barrier(MPI_COMM_WORLD);
            if (rank == 0) {
                printf("ok %s\n", harness_current->name);
                fflush(stdout);
            }
        }
    }
    return MPI_Finalize();
}

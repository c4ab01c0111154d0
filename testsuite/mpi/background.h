/* For cases about what happens while a rank makes no MPI call. */
#pragma once

#include "harness.h"

#include <glob.h>
#include <unistd.h>

/* The limit only turns a hang into a message. */
enum { PATIENCE_IN_MILLISECONDS = 30000 };

/* The library writes the word from another thread, which a program may not rely on, but a test may. */
__attribute__((no_sanitize("thread"))) static inline int peek(const volatile int* word)
{
    return *word;
}

static inline void await_value(const int* word, int value)
{
    for (int waited = 0; peek(word) != value; waited++) {
        if (waited == PATIENCE_IN_MILLISECONDS) {
            FAIL("the word is still %d, not %d", peek(word), value);
        }
        usleep(1000);
    }
}

static inline int progress_threads(void)
{
    glob_t names;
    int count = 0;
    EXPECT_EQUAL(glob("/proc/self/task/*/comm", 0, NULL, &names), 0);
    for (size_t index = 0; index < names.gl_pathc; index++) {
        char name[32] = "";
        FILE* file = fopen(names.gl_pathv[index], "r");
        if (file != NULL) {
            count += fgets(name, sizeof name, file) != NULL && strcmp(name, "moor-progress\n") == 0;
            fclose(file);
        }
    }
    globfree(&names);
    return count;
}

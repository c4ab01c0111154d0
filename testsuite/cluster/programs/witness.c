/* Preloaded, it adds a line to ./witnessed for each program that loads it, and says whether that one sees the
 * image's libfabric. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((constructor)) static void witness(void)
{
    FILE* file = fopen("witnessed", "a");
    if (file != NULL) {
        fprintf(file, "%s %s\n", program_invocation_short_name,
                access("/mnt/libfabric.so.1", F_OK) == 0 ? "inside" : "outside");
        fclose(file);
    }
}

/* It serves as LD_AUDIT too. */
unsigned la_version(unsigned version)
{
    return version;
}

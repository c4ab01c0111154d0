/* Preloaded, it makes the program `mixed` hang as it opens an endpoint, once the file "stuck" exists. */
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int listen(int socket, int backlog)
{
    while (strcmp(program_invocation_short_name, "mixed") == 0 && access("stuck", F_OK) == 0) {
        pause();
    }
    return (int)syscall(SYS_listen, socket, backlog);
}

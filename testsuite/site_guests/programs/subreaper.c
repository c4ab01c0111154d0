/* subreaper COMMAND...: runs the command, and adopts its orphans, as a user's service manager does. */
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char** words)
{
    if (count < 2 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) {
        return 2;
    }
    const pid_t child = fork();
    if (child == 0) {
        execvp(words[1], words + 1);
        perror(words[1]);
        return 127;
    }
    int status = 0;
    pid_t ended = 0;
    while (ended >= 0 && ended != child) {
        ended = wait(&status);
    }
    return child > 0 && ended == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

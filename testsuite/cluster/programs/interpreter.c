/* Uses no MPI itself. Like Python with mpi4py, it loads a module that does, and runs that one's main. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char** words)
{
    int (*run)(int, char**);
    void* module = count > 1 ? dlopen(words[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (module == NULL) {
        fprintf(stderr, "cannot load the module: %s\n", dlerror());
        return 1;
    }
    *(void**)&run = dlsym(module, "main");
    return run(count, words);
}

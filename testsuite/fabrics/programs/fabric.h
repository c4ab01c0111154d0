// Gives a program that runs on the strict provider its counters.
#pragma once

#include "../../provider/strict/counters.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static inline void* strict_symbol(const char* name)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/libstrict-fi.so", getenv("FI_PROVIDER_PATH"));
    void* provider = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    if (provider == NULL) {
        fprintf(stderr, "the strict provider is not loaded\n");
        exit(1);
    }
    return dlsym(provider, name);
}

static inline struct strict_counters counted(void)
{
    static const struct strict_counters* counters;
    if (counters == NULL) {
        counters = strict_symbol("strict_counters");
    }
    return *counters;
}

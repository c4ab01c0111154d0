// Tells AMD CPUs from others, because the fastest way to copy between local ranks differs.
#pragma once

namespace moor {

// On an EPYC, a core writes cache lines that it has just read up to three times as fast as lines that another
// core holds, and vector stores beat `rep movsb`. On a Xeon, writing lines that it has read gains a core
// nothing.
inline bool is_amd_cpu()
{
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

} // namespace moor

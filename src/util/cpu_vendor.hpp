// The one difference between CPUs that changes how neighbours should copy.
#pragma once

namespace moor {

// On an EPYC, a core writes lines that it has just read up to three times as fast as lines that another core
// has, and vector stores beat `rep movsb`. On a Xeon, writing where it has read gains a core nothing.
inline bool is_amd_cpu()
{
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

} // namespace moor

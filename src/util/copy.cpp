#include "util/copy.hpp"

#include "util/cpu_vendor.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <cstdint>

namespace moor {

#ifdef __x86_64__
namespace {

// Above this size memcpy is better, because it knows when to bypass the caches.
constexpr Bytes longest_vector_copy = 512 * KiB;

constexpr Bytes line_size = 64;
constexpr Bytes prefetch_distance = 16 * line_size;

[[gnu::target("avx2")]] void copy_line(std::byte* to, const std::byte* from)
{
    const __m256i front = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
    const __m256i back = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from) + 1);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), front);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to) + 1, back);
}

// The loop's stores are aligned to cache lines. The first and the last line are copied unaligned, and overlap
// them.
[[gnu::target("avx2,prfchw")]] void copy_by_vectors(std::byte* to, const std::byte* from, Bytes size)
{
    const auto past_line = static_cast<Bytes>(reinterpret_cast<std::uintptr_t>(to) % line_size);
    copy_line(to, from);
#pragma GCC unroll 4
    for (Bytes offset = line_size - past_line; offset < size - line_size; offset += line_size) {
        __builtin_prefetch(to + std::min(offset + prefetch_distance, size - 1), 1);
        copy_line(to + offset, from + offset);
    }
    copy_line(to + size - line_size, from + size - line_size);
}

} // namespace
#endif

// At these sizes glibc 2.36 uses `rep movsb`, which on AMD is slower than vector stores.
void copy_long(std::byte* to, const std::byte* from, Bytes size)
{
#ifdef __x86_64__
    if (is_amd_cpu() && __builtin_cpu_supports("avx2") && size <= longest_vector_copy) {
        copy_by_vectors(to, from, size);
        return;
    }
#endif
    std::memcpy(to, from, size);
}

} // namespace moor

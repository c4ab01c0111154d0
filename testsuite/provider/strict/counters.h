// What the strict provider counts in one process. A test program finds it with dlsym, as `strict_counters`.
#pragma once

#include <stdint.h>

struct strict_counters {
    int64_t messages;      // sent, tagged or not, and writes with remote CQ data
    int64_t message_bytes; // of those; CQ data travels in the transport's own header
    int64_t arrivals;      // messages received
    int64_t reads;
    int64_t writes;
    int64_t atomics;
    int64_t allocations;   // the provider's own, for a program to subtract
    int64_t registrations; // that reached the card, because no cache had them

    int64_t hmem_queries;      // calls of fi_getinfo that asked for FI_HMEM
    int64_t gpu_bytes;         // in the local buffers of operations
    int64_t gpu_bytes_exposed; // in regions that were opened to remote access
    int64_t gpu_refusals;      // registrations
    int64_t cuda_calls;        // that need a context, or may wait for the program's streams

    // The longest chain of network crossings, each caused by the one before, that has led to a completion
    // here. A message is one crossing, and a read two. A read that overlaps an earlier one adds none.
    int64_t crossings;

    // These are levels, not totals.
    int64_t exposed_bytes; // open to remote access
    int64_t pinned_bytes;
    int64_t queue_pairs;
};

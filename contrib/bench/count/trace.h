// Records what a process asks of libibverbs, and how much of a payload it copies. The program's own
// definitions of the functions come before the libraries', so this works under any MPI.
#pragma once

#include <stddef.h>

// A payload consists of this byte alone, which is how its copies are told from others.
enum { payload_byte = 0xa7 };

struct trace {
    size_t copied;        // bytes of payload, by memcpy and memmove
    size_t registrations; // calls that reach the driver
    size_t sent;          // bytes of sends and RDMA writes, headers included

    // In order: `s` for a send or a write with immediate data, `w` for another write, `r` for an RDMA read,
    // `a` for the arrival of a peer's `s`, and `d` for a read that is done. `|` is for the program to add.
    char events[1 << 16];
    size_t length;
};

extern struct trace trace;

void trace_event(char event);

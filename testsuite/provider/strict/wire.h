// The network: one shared file, in which each endpoint has a port and each process a table of the memory that
// it exposes. Data moves through a port's ring, or straight between processes.
#pragma once
#define _GNU_SOURCE

#include "personality.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

enum { MAX_PORTS = 320, MAX_TICKETS = 4096, MAX_EXPOSED = 16384, RING_SIZE = 1 << 20 };

struct address {
    unsigned char bytes[48];
};

enum record_kind { EAGER_MESSAGE, RENDEZVOUS_MESSAGE, WRITE_NOTICE };

// A port as it was when it was opened. Its slot may have been reused since.
struct port_id {
    int slot;
    uint32_t serial;
};

// The head of an entry in a ring. An eager message's payload follows it.
struct record {
    enum record_kind kind;
    struct port_id source;
    int ticket;
    uint64_t flags; // for the receiver's completion
    uint64_t tag;
    uint64_t data;
    size_t length;
    int64_t crossings;
    uint64_t checksum;
    size_t part_count;
    struct iovec parts[MAX_PARTS]; // of a rendezvous message, in its sender's memory
};

// How the receiver of a rendezvous message tells its sender that it has the data.
struct ticket {
    _Atomic enum { TICKET_FREE, TICKET_WAITING, TICKET_DONE } state;
    int64_t crossings;
};

struct port {
    _Atomic uint32_t serial; // 0 if the port is closed
    pid_t process;
    uint32_t domain;
    _Atomic uint32_t bell;
    char node[64];
    struct address address;
    uint64_t network_key; // ports hear each other only if theirs are equal
    bool shares_receives;

    // What needs the owner's CPU sets `is_wanted`, and goes ahead when `answers` has changed.
    atomic_bool is_wanted;
    _Atomic uint32_t answers;
    atomic_bool is_armed;

    uint32_t connections[MAX_PORTS]; // the serial of each connected port
    struct ticket tickets[MAX_TICKETS];
    _Atomic uint64_t head;
    _Atomic uint64_t tail;
    unsigned char ring[RING_SIZE];
};

// A region that is open to remote access.
struct exposure {
    uint32_t domain; // 0 if the entry is free
    uint32_t port;   // the serial of the only port that reaches it, or 0
    uint64_t key;
    uint64_t access;
    uint64_t origin; // the remote address of its first byte
    char* memory;
    size_t length;
};

// The functions below need this lock, unless they say otherwise.
void lock_wire(void);
void unlock_wire(void);

uint32_t new_serial(void); // unique in the job; needs no lock

// Returns null, and sets *error, if the address is taken or the node has no context left.
struct port* open_port(const struct address* address, uint32_t serial, size_t contexts, int* error);
struct port_id id_of(const struct port* port);

// The serial is 0 if no open port has the address.
struct port_id find_port(const struct address* address);

// Returns null for a port that is closed, or that `from` cannot reach.
struct port* reach_port(const struct port* from, struct port_id id);

// Whether operations towards that port fail. It needs no lock: once it is true, no transfer is in progress.
bool is_broken(const struct port* from, struct port_id id);

// Returns false if the ring is full. Wakes the owner.
bool push_record(struct port* port, const struct record* record, const struct iovec* payload, size_t count);

// For the port's owner; they need no lock.
bool peek_record(const struct port* port, struct record* record);
void pop_record(struct port* port, const struct record* record, void* payload);

struct exposure* add_exposure(const struct exposure* exposure);
const struct exposure* find_exposure(uint32_t domain, uint64_t key);

// A bell is the descriptor behind FI_WAIT_FD. It rings once for each time that its port is armed.
int open_bell(uint32_t serial);
void wake_port(struct port* port);

// Returns the value of `answers` to wait beyond.
uint32_t ask_port(struct port* port);

// Covers both ends of each part.
uint64_t checksum_of(const struct iovec* parts, size_t count);

enum direction { FROM_PEER, TO_PEER };

// Copies until the shorter list ends. Returns 0 or an errno.
int copy_with(pid_t peer, enum direction direction, const struct iovec* local, size_t local_count,
              const struct iovec* remote, size_t remote_count);

// What distinguishes one real provider and its card from another, and the cards of the staged node.
#pragma once
#define _GNU_SOURCE

#include <rdma/fabric.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// testsuite/fabrics/run mounts it, for one job.
#define STRICT_FOLDER "/run/strict"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

enum { MAX_CARDS = 4, MAX_PARTS = 4 };

enum family { RXM, EFA, CXI, OPX };

// What ibv_query_device reports.
struct card_limits {
    uint32_t vendor;
    uint32_t part;
    int max_qp;
    int max_qp_wr;
    int max_cqe;
    int max_srq;
    int max_srq_wr;
};

struct personality {
    const char* name;
    enum family family;
    const char* provider; // as registered with libfabric
    const char* fabric;
    const char* driver;
    struct card_limits card;

    uint32_t address_format;
    size_t address_size;
    uint64_t mode;
    int needed_mr_mode;
    int optional_mr_mode; // taken if the hints offer it
    uint64_t order;
    size_t inject_size;
    size_t max_message;
    size_t depth; // of the transmit queue and of the receive queue
    size_t iov_limit;
    size_t key_size;
    size_t cq_data_size;
    size_t auth_key_size;
    int tag_bits;
    size_t min_multi_recv;

    size_t max_eager; // a longer message stays with its sender until it is matched
    size_t min_pull;  // from this size, the receiver fetches a message without the sender's help
    bool rma_by_card;
    bool atomics_by_card;
    bool pins_memory;
    bool has_hmem;
    bool caches_registrations; // those of fi_mr_reg; all cache the ones that they make themselves
};

// The one that STRICT_PERSONALITY names, as the real provider's variables modify it.
const struct personality* personality(void);

size_t size_variable(const char* name, size_t fallback);
bool flag_variable(const char* name, bool fallback);

struct card {
    char device[64];
    char netdev[64]; // empty if it has none
    struct fi_pci_attr pci;
};

// Reads them from sysfs, and returns how many there are.
int list_cards(struct card cards[MAX_CARDS]);

// Ends the process, with a message that names the personality.
__attribute__((noreturn, format(printf, 1, 2))) void violation(const char* format, ...);

#define REQUIRE(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))

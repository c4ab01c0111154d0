// A libfabric provider for tests, which behaves as the one that STRICT_PERSONALITY names, and ends a process
// that breaks that provider's rules. doc/internals/contributing.md says what it models. These are its
// objects.
#pragma once
#define _GNU_SOURCE

#include "counters.h"
#include "personality.h"
#include "wire.h"

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

// The kernel's sockaddr_ib, as libfabric fills it.
struct gid_address {
    uint16_t family;
    uint16_t partition;
    uint32_t flow;
    uint8_t gid[16];
    uint64_t service;
    uint64_t service_mask;
    uint64_t port;
};

// Who asks for memory to be pinned, which decides whether the cache is used.
enum pin_origin { BY_PROGRAM, BY_PROGRAM_UNCACHED, BY_PROVIDER };

// Each object begins with its fid, so that one can be cast to the other.

struct fabric {
    struct fid_fabric fid;
    int users;
};

struct gpu_memory {
    char* backing; // where the card reaches it; null for host memory
    unsigned long long buffer_id;
    int ordinal;
};

// Pinned memory: one real registration.
struct pin {
    TAILQ_ENTRY(pin) link;
    const char* start;
    size_t length;
    struct gpu_memory gpu;
    int users;
    bool is_cached;
};

struct region {
    struct fid_mr fid;
    TAILQ_ENTRY(region) link;
    struct domain* domain;
    char* start;
    size_t length;
    uint64_t access;
    uint64_t key;
    struct pin* pin;
    struct endpoint* endpoint; // to which it is bound
    struct exposure* exposure;
    bool is_enabled;
    int users; // operations
};

struct domain {
    struct fid_domain fid;
    struct fabric* fabric;
    struct fi_info* info;
    uint32_t serial;
    bool rma_by_card;
    atomic_int callers;
    int users;
    TAILQ_HEAD(, region) regions;
    TAILQ_HEAD(, pin) cache; // the least recently used comes first
    size_t cached_count;
    size_t cached_bytes;
};

struct address_vector {
    struct fid_av fid;
    struct domain* domain;
    int users;
    size_t count;
    struct address* addresses; // all zero if removed
};

struct completion {
    TAILQ_ENTRY(completion) link;
    struct fi_cq_err_entry entry;
    struct operation* operation; // it ends when the completion is read
    int64_t crossings;
};

struct queue {
    struct fid_cq fid;
    struct domain* domain;
    size_t entry_size;
    uint32_t serial;
    int bell; // -1 without a wait object
    TAILQ_HEAD(, completion) completions;
    LIST_HEAD(, endpoint) endpoints;
};

struct counter {
    struct fid_cntr fid;
    struct domain* domain;
    struct endpoint* endpoint;
    struct wait_set* wait_set;
};

struct wait_set {
    struct fid_wait fid;
    struct counter* counter;
    uint32_t serial;
    int bell;
};

enum action { SEND, RECEIVE, READ, WRITE, ATOMIC, PULL };

// The arguments of any call that transfers data.
struct request {
    const char* call;
    enum action action;
    uint64_t flags; // with FI_TAGGED for a tagged call
    bool has_own_flags;
    bool is_silent; // an fi_inject call, which has no completion
    const struct iovec* parts;
    void** descriptors;
    size_t part_count;
    fi_addr_t peer;
    void* context;
    uint64_t tag;
    uint64_t ignore;
    uint64_t data;
    uint64_t remote_address;
    uint64_t key;

    enum fi_datatype datatype;
    enum fi_op op;
    const void* compare;
    void* compare_descriptor;
    void* result;
    void* result_descriptor;
};

// A request from its posting until its completion is read.
struct operation {
    TAILQ_ENTRY(operation) link;      // in `pending` or `receives`
    TAILQ_ENTRY(operation) open_link; // in `operations`
    struct endpoint* endpoint;
    struct request request;
    struct iovec parts[MAX_PARTS];
    size_t length;
    struct region* regions[MAX_PARTS + 2];
    struct pin* pins[MAX_PARTS + 2];
    size_t held;
    void* snapshot; // a copy of the data, if the caller may reuse its buffer
    uint64_t checksum;
    int64_t crossings;

    struct port_id target;
    int ticket;
    bool needs_answer;
    uint32_t answers;
    int delay; // in polls

    size_t filled;             // of a multi-receive buffer
    int unfinished;            // messages that have matched this receive, and are not complete
    bool is_retired;           // this receive matches no more messages
    struct operation* receive; // that a pull serves
    struct record record;      // that a pull fetches
};

// A message that no receive has matched yet.
struct arrival {
    TAILQ_ENTRY(arrival) link;
    struct record record;
    char payload[];
};

struct endpoint {
    struct fid_ep fid;
    LIST_ENTRY(endpoint) link;
    struct domain* domain;
    struct fi_info* info;
    struct address_vector* peers;
    struct queue* queue;
    struct counter* counter;
    uint64_t bound_directions;
    uint64_t selective_directions;
    struct address address;
    uint32_t serial;
    struct port* port; // null until it is enabled
    size_t min_multi_recv;
    size_t pinned_bytes;
    size_t send_depth; // of each of ofi_rxm's connections
    int bound_regions;
    bool forbids_cuda_calls;

    TAILQ_HEAD(, operation) operations;
    TAILQ_HEAD(, operation) pending;
    TAILQ_HEAD(, operation) receives;
    TAILQ_HEAD(, arrival) unexpected;
    size_t transmit_count;
    size_t receive_count;
    size_t unexpected_count;
    size_t read_count;
    int64_t read_crossings; // when the oldest of the overlapping reads was posted
    bool was_refused;

    struct {
        uint32_t serial;
        uint32_t answers;
        bool is_counted;
        struct address address;
        size_t queued; // entries of the send queue
    } connecting[MAX_PORTS];
};

extern struct strict_counters strict_counters;

// provider.c
void* allocate(size_t size);
void erase_and_free(void* memory);
unsigned random_below(unsigned bound);
struct domain* enter_domain(struct domain* domain);
void leave_domain(struct domain** domain);
int not_modelled(void);

// Holds the provider's lock until the end of the block, and checks the domain's threading model.
#define ENTER(object)                                                                                        \
    __attribute__((cleanup(leave_domain), unused)) struct domain* entered = enter_domain(object)

// For an entry of a table of operations.
#define NOT_MODELLED ((void*)not_modelled)

// info.c
int get_info(uint32_t version, const char* node, const char* service, uint64_t flags,
             const struct fi_info* hints, struct fi_info** offers);
bool is_known_domain(const char* name);

// gpu.c
struct gpu_memory find_gpu_memory(const void* address);
bool is_still_allocated(const struct pin* pin);
bool offers_hmem(void);
int permit_cuda_calls(struct endpoint* endpoint, const void* value, size_t size);
int check_registered_kind(const struct domain* domain, const struct fi_mr_attr* attributes);
void* reach_buffer(const struct operation* operation, struct iovec buffer, const struct region* region);
char* address_for_card(const struct region* region, char* address);

// nic.c
struct fid_nic* describe_nic(const struct card* card);

// rxm.c
bool rxm_shares_receives(void);
bool rxm_queues_fit(void);
int rxm_open_queues(struct endpoint* endpoint);
bool rxm_connect(struct endpoint* endpoint, struct port* peer);
bool rxm_is_connected(const struct endpoint* endpoint, const struct address* address);
bool rxm_take_credit(struct endpoint* endpoint, const struct port* peer);
void rxm_return_credits(struct endpoint* endpoint);
void rxm_close_queues(struct endpoint* endpoint);

// addresses.c
int open_address_vector(struct fid_domain* domain, struct fi_av_attr* attributes, struct fid_av** opened,
                        void* context);
size_t address_size(const struct fi_info* info);
struct address own_address(const struct fi_info* info, uint32_t serial);
const struct address* address_of_peer(const struct endpoint* endpoint, const struct request* request);

// pins.c
bool may_pin(size_t length);
struct pin* pin_memory(struct domain* domain, const void* start, size_t length, bool writes,
                       enum pin_origin origin, int* error);
void unpin_memory(struct domain* domain, struct pin* pin);
void flush_cache(struct domain* domain);

// regions.c
extern struct fi_ops_mr registration_calls;
int hold_buffer(struct operation* operation, struct iovec buffer, void* descriptor, uint64_t access);

// queue.c
int open_queue(struct fid_domain* domain, struct fi_cq_attr* attributes, struct fid_cq** opened,
               void* context);
void add_completion(struct queue* queue, struct fi_cq_err_entry entry, struct operation* ended,
                    int64_t crossings);

// wait_objects.c
int get_wait_object(int bell, int command, void* argument);
int try_wait(struct fid_fabric* fabric, struct fid** objects, int count);
int open_wait_set(struct fid_fabric* fabric, struct fi_wait_attr* attributes, struct fid_wait** opened);
int open_counter(struct fid_domain* domain, struct fi_cntr_attr* attributes, struct fid_cntr** opened,
                 void* context);

// endpoint.c
int open_endpoint(struct fid_domain* domain, struct fi_info* info, struct fid_ep** opened, void* context);

// operations.c
ssize_t post(struct fid_ep* fid, struct request request);
struct operation* new_operation(struct endpoint* endpoint, struct request request);
void complete(struct operation* operation, struct fi_cq_err_entry entry, int64_t crossings, bool is_last);
void end_operation(struct operation* operation, bool has_completed);

// transmit.c
int start_transmit(struct operation* operation);
void advance_pending(struct endpoint* endpoint);
bool has_work(const struct endpoint* endpoint);

// receive.c
int start_receive(struct operation* receive);
void take_arrivals(struct endpoint* endpoint);
void finish_pull(struct operation* pull, struct port* sender);
void end_pull(struct operation* pull, int error);
ssize_t cancel_receive(fid_t fid, void* context);

// atomics.c
size_t datatype_size(enum fi_datatype datatype);
size_t max_atomic_count(enum fi_datatype datatype, enum fi_op op);
int apply_atomic(const struct operation* operation, pid_t target, struct iovec remote);
int query_atomic(struct fid_domain* domain, enum fi_datatype datatype, enum fi_op op,
                 struct fi_atomic_attr* attributes, uint64_t flags);

// message_calls.c, rma_calls.c and atomic_calls.c
extern struct fi_ops_msg message_calls;
extern struct fi_ops_tagged tagged_calls;
extern struct fi_ops_rma rma_calls;
extern struct fi_ops_atomic atomic_calls;

// The fields of a request with one buffer.
#define ONE_BUFFER(buffer, size, descriptor)                                                                 \
    .parts = &(struct iovec){(void*)(buffer), (size)}, .descriptors = (void*[]){(descriptor)}, .part_count = 1

#define INJECTED(buffer, size) ONE_BUFFER(buffer, size, NULL), .is_silent = true

// The fields that fi_msg, fi_msg_tagged and fi_msg_rma have in common.
#define FIELDS_OF(message)                                                                                   \
    .parts = (message)->msg_iov, .descriptors = (message)->desc, .part_count = (message)->iov_count,         \
    .peer = (message)->addr, .context = (message)->context, .data = (message)->data, .has_own_flags = true

#include "wire.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

struct wire {
    bool is_ready;
    pthread_mutex_t mutex;
    _Atomic uint32_t serials;
    atomic_bool is_cut;
    _Atomic uint32_t last_cut;    // ports with serials up to this one do not hear each other
    _Atomic uint32_t last_broken; // and up to this one, their operations fail too
    int ports_used;
    int exposures_used;
    struct exposure exposures[MAX_EXPOSED];
    struct port ports[MAX_PORTS];
};

static struct wire* wire;
static int wire_file;
static int bell_ringer;

static void attach_wire(void)
{
    wire_file = open(STRICT_FOLDER "/wire", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(wire_file >= 0 && flock(wire_file, LOCK_EX) == 0 && ftruncate(wire_file, sizeof *wire) == 0,
            "cannot open the wire (%m); start the job with testsuite/fabrics/run");
    wire = mmap(NULL, sizeof *wire, PROT_READ | PROT_WRITE, MAP_SHARED, wire_file, 0);
    REQUIRE(wire != MAP_FAILED, "cannot map the wire: %m");
    madvise(wire, sizeof *wire, MADV_DONTDUMP);
    if (!wire->is_ready) {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&wire->mutex, &attributes);
        wire->is_ready = true;
    }
    flock(wire_file, LOCK_UN);
    bell_ringer = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static struct wire* attached_wire(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach_wire);
    return wire;
}

void lock_wire(void)
{
    if (pthread_mutex_lock(&attached_wire()->mutex) == EOWNERDEAD) {
        pthread_mutex_consistent(&wire->mutex);
    }
}

void unlock_wire(void)
{
    pthread_mutex_unlock(&wire->mutex);
}

uint32_t new_serial(void)
{
    return ++attached_wire()->serials;
}

// For test programs: from now on, the whole fabric loses everything in silence.
__attribute__((visibility("default"))) void strict_cut(void)
{
    attached_wire()->is_cut = true;
}

// For test programs: the endpoints that exist now lose everything between each other, for good and in
// silence. A new endpoint works with old and new ones.
__attribute__((visibility("default"))) void strict_cut_endpoints(void)
{
    lock_wire();
    wire->last_cut = wire->serials;
    unlock_wire();
}

// The same, but the operations that are under way between them, and all later ones, complete with an error.
__attribute__((visibility("default"))) void strict_break_endpoints(void)
{
    lock_wire();
    wire->last_cut = wire->serials;
    wire->last_broken = wire->last_cut;
    for (struct port* port = wire->ports; port < wire->ports + wire->ports_used; port++) {
        if (port->serial != 0) {
            wake_port(port);
        }
    }
    unlock_wire();
}

static bool are_both_up_to(uint32_t last, const struct port* from, struct port_id id)
{
    return id.serial != 0 && id.serial != from->serial && id.serial <= last && from->serial <= last;
}

bool is_broken(const struct port* from, struct port_id id)
{
    return are_both_up_to(wire->last_broken, from, id);
}

// A port's process holds a lock on the file's byte at the port's serial. The kernel drops the lock when the
// process ends, as it frees a real card's resources.
static struct flock lease_of(const struct port* port)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = port->serial, .l_len = 1};
}

static bool is_abandoned(const struct port* port)
{
    struct flock lease = lease_of(port);
    return port->process != getpid() && fcntl(wire_file, F_GETLK, &lease) == 0 && lease.l_type == F_UNLCK;
}

struct port* open_port(const struct address* address, uint32_t serial, size_t contexts, int* error)
{
    char node[sizeof wire->ports->node] = "";
    gethostname(node, sizeof node - 1);
    struct port* opened = NULL;
    size_t on_node = 0;
    for (struct port* port = wire->ports; port < wire->ports + wire->ports_used; port++) {
        if (port->serial == 0 || is_abandoned(port)) {
            port->serial = 0;
            opened = port;
        } else if (memcmp(&port->address, address, sizeof *address) == 0) {
            *error = EADDRINUSE;
            return NULL;
        } else if (strcmp(port->node, node) == 0) {
            on_node++;
        }
    }
    if (on_node >= contexts) {
        *error = EBUSY;
        return NULL;
    }
    if (opened == NULL) {
        REQUIRE(wire->ports_used < MAX_PORTS, "the model has room for only %d endpoints", MAX_PORTS);
        opened = &wire->ports[wire->ports_used++];
    }
    memset(opened, 0, offsetof(struct port, ring));
    memcpy(opened->node, node, sizeof node);
    opened->address = *address;
    opened->process = getpid();
    opened->serial = serial;
    const struct flock lease = lease_of(opened);
    fcntl(wire_file, F_SETLK, &lease);
    return opened;
}

struct port_id id_of(const struct port* port)
{
    return (struct port_id){(int)(port - wire->ports), port->serial};
}

struct port* reach_port(const struct port* from, struct port_id id)
{
    struct port* port = &wire->ports[id.slot];
    const bool is_open = id.serial != 0 && port->serial == id.serial;
    const bool is_cut = wire->is_cut || are_both_up_to(wire->last_cut, from, id);
    return is_open && port->network_key == from->network_key && !is_cut ? port : NULL;
}

struct port_id find_port(const struct address* address)
{
    for (struct port* port = wire->ports; port < wire->ports + wire->ports_used; port++) {
        if (port->serial != 0 && memcmp(&port->address, address, sizeof *address) == 0) {
            return id_of(port);
        }
    }
    return (struct port_id){0, 0};
}

static size_t payload_size(const struct record* record)
{
    return record->kind == EAGER_MESSAGE ? record->length : 0;
}

static size_t before_wrap(uint64_t position, size_t size)
{
    const size_t room = RING_SIZE - position % RING_SIZE;
    return size < room ? size : room;
}

static uint64_t write_ring(struct port* port, uint64_t position, const void* bytes, size_t size)
{
    const size_t first = before_wrap(position, size);
    memcpy(port->ring + position % RING_SIZE, bytes, first);
    memcpy(port->ring, (const char*)bytes + first, size - first);
    return position + size;
}

static void read_ring(const struct port* port, uint64_t position, void* bytes, size_t size)
{
    const size_t first = before_wrap(position, size);
    memcpy(bytes, port->ring + position % RING_SIZE, first);
    memcpy((char*)bytes + first, port->ring, size - first);
}

bool push_record(struct port* port, const struct record* record, const struct iovec* payload, size_t count)
{
    if (port->tail - port->head + sizeof *record + payload_size(record) > RING_SIZE) {
        return false;
    }
    uint64_t position = write_ring(port, port->tail, record, sizeof *record);
    for (size_t index = 0; payload_size(record) > 0 && index < count; index++) {
        position = write_ring(port, position, payload[index].iov_base, payload[index].iov_len);
    }
    port->tail = position;
    wake_port(port);
    return true;
}

bool peek_record(const struct port* port, struct record* record)
{
    if (port->head == port->tail) {
        return false;
    }
    read_ring(port, port->head, record, sizeof *record);
    return true;
}

void pop_record(struct port* port, const struct record* record, void* payload)
{
    read_ring(port, port->head + sizeof *record, payload, payload_size(record));
    port->head += sizeof *record + payload_size(record);
}

struct exposure* add_exposure(const struct exposure* exposure)
{
    int index = 0;
    while (index < wire->exposures_used && wire->exposures[index].domain != 0) {
        index++;
    }
    REQUIRE(index < MAX_EXPOSED, "the model has room for only %d exposed regions", MAX_EXPOSED);
    wire->exposures_used += index == wire->exposures_used;
    wire->exposures[index] = *exposure;
    return &wire->exposures[index];
}

const struct exposure* find_exposure(uint32_t domain, uint64_t key)
{
    for (int index = 0; index < wire->exposures_used; index++) {
        if (wire->exposures[index].domain == domain && wire->exposures[index].key == key) {
            return &wire->exposures[index];
        }
    }
    return NULL;
}

static struct sockaddr_un path_of_bell(uint32_t serial)
{
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    snprintf(path.sun_path, sizeof path.sun_path, STRICT_FOLDER "/bell-%u", serial);
    return path;
}

int open_bell(uint32_t serial)
{
    const struct sockaddr_un path = path_of_bell(serial);
    const int bell = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    REQUIRE(bell >= 0 && bind(bell, (const struct sockaddr*)&path, sizeof path) == 0, "cannot bind %s: %m",
            path.sun_path);
    return bell;
}

void wake_port(struct port* port)
{
    if (atomic_exchange(&port->is_armed, false)) {
        const struct sockaddr_un path = path_of_bell(port->bell);
        sendto(bell_ringer, "", 1, 0, (const struct sockaddr*)&path, sizeof path);
    }
}

uint32_t ask_port(struct port* port)
{
    const uint32_t answers = port->answers;
    port->is_wanted = true;
    wake_port(port);
    return answers;
}

uint64_t checksum_of(const struct iovec* parts, size_t count)
{
    enum { CHECKED_BYTES = 256 };
    uint64_t sum = 0;
    for (size_t part = 0; part < count; part++) {
        const unsigned char* bytes = parts[part].iov_base;
        const size_t size = parts[part].iov_len;
        for (size_t index = 0; index < size && index < CHECKED_BYTES; index++) {
            sum = (sum * 257 + bytes[index]) * 257 + bytes[size - 1 - index];
        }
    }
    return sum;
}

// Drops `size` bytes from the front of a list, and any empty parts after them. Returns how many parts remain.
static size_t skip_bytes(struct iovec* parts, size_t count, size_t size)
{
    while (count > 0 && size >= parts->iov_len) {
        size -= parts->iov_len;
        memmove(parts, parts + 1, --count * sizeof *parts);
    }
    if (count > 0) {
        *parts = (struct iovec){(char*)parts->iov_base + size, parts->iov_len - size};
    }
    return count;
}

int copy_with(pid_t peer, enum direction direction, const struct iovec* local, size_t local_count,
              const struct iovec* remote, size_t remote_count)
{
    struct iovec here[MAX_PARTS];
    struct iovec there[MAX_PARTS];
    memcpy(here, local, local_count * sizeof *local);
    memcpy(there, remote, remote_count * sizeof *remote);
    for (ssize_t moved = 0; moved >= 0;) {
        local_count = skip_bytes(here, local_count, moved);
        remote_count = skip_bytes(there, remote_count, moved);
        if (local_count == 0 || remote_count == 0) {
            return 0;
        }
        moved = (direction == TO_PEER ? process_vm_writev : process_vm_readv)(peer, here, local_count, there,
                                                                              remote_count, 0);
    }
    return errno;
}

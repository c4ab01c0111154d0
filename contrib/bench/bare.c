/* bare PROVIDER CASE...: mpibench's pingpong_ and bw_ cases on libfabric alone, which is the floor for Moor.
 *
 * Two processes, each on a CPU of its own, talk over loopback. The output is mpibench's.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "mpibench/crossing.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

enum { KIB = 1024, MIB = 1024 * 1024, ROOM = 64 * MIB, BATCHES = 31, SECONDS_IN_ALL = 120 };

static struct fid_ep* endpoint;
static struct fid_cq* queue;
static fi_addr_t other;
static int is_first;
static int pending;
static char* memory;
static char serial;
static atomic_long* shared_word;

static void fail(const char* what)
{
    fprintf(stderr, "bare: check failed: %s\n", what);
    exit(2);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void bind_to_cpu(int which)
{
    cpu_set_t cpus[64]; /* one is too small for the largest machines */
    CHECK(sched_getaffinity(0, sizeof cpus, cpus) == 0 && CPU_COUNT_S(sizeof cpus, cpus) >= 2);
    for (size_t cpu = 0; cpu < 8 * sizeof cpus; cpu++) {
        if (CPU_ISSET_S(cpu, sizeof cpus, cpus) && which-- != 0) {
            CPU_CLR_S(cpu, sizeof cpus, cpus);
        }
    }
    CHECK(sched_setaffinity(0, sizeof cpus, cpus) == 0);
}

static void open_endpoint(const char* provider, int line)
{
    struct fi_info* hints = fi_allocinfo();
    hints->caps = FI_TAGGED;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->fabric_attr->prov_name = strdup(provider);
    struct fi_info* info = NULL;
    CHECK(fi_getinfo(FI_VERSION(1, 11), "127.0.0.1", NULL, FI_SOURCE, hints, &info) == 0);
    while (strcmp(info->fabric_attr->prov_name, provider) != 0) {
        CHECK((info = info->next) != NULL);
    }

    struct fid_fabric* fabric = NULL;
    struct fid_domain* domain = NULL;
    struct fid_av* table = NULL;
    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL) == 0 && fi_domain(fabric, info, &domain, NULL) == 0);
    CHECK(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &table, NULL) == 0);
    CHECK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &queue, NULL) == 0);
    CHECK(fi_endpoint(domain, info, &endpoint, NULL) == 0 && fi_ep_bind(endpoint, &table->fid, 0) == 0);
    CHECK(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV) == 0 && fi_enable(endpoint) == 0);

    char name[FI_NAME_MAX] = {0};
    size_t size = sizeof name;
    CHECK(fi_getname(&endpoint->fid, name, &size) == 0 && write(line, name, sizeof name) == sizeof name);
    CHECK(read(line, name, sizeof name) == sizeof name && fi_av_insert(table, name, 1, &other, 0, NULL) == 1);
}

static void poll_once(void)
{
    struct fi_cq_entry entries[16];
    const ssize_t count = fi_cq_read(queue, entries, 16);
    CHECK(count > 0 || count == -FI_EAGAIN);
    pending -= count > 0 ? (int)count : 0;
}

static void wait_for_all(void)
{
    while (pending > 0) {
        poll_once();
    }
}

static void start_send(char* data, size_t bytes)
{
    const int injects = bytes <= 64;
    data[0] = data[bytes - 1] = serial;
    ssize_t result = 0;
    while ((result = injects ? fi_tinject(endpoint, data, bytes, other, 0)
                             : fi_tsend(endpoint, data, bytes, NULL, other, 0, NULL)) == -FI_EAGAIN) {
        poll_once();
    }
    CHECK(result == 0);
    pending += !injects;
}

static void start_receive(char* data, size_t bytes)
{
    CHECK(fi_trecv(endpoint, data, bytes, NULL, FI_ADDR_UNSPEC, 0, 0, NULL) == 0);
    pending++;
}

/* Moves a window of messages, each to and from its own buffer. */
static void pass(int is_sender, size_t bytes, int window)
{
    serial++;
    for (int index = 0; index < window; index++) {
        (is_sender ? start_send : start_receive)(memory + index * bytes, bytes);
    }
    wait_for_all();
    CHECK(memory[0] == serial && memory[window * bytes - 1] == serial);
}

static void measure(const char* name)
{
    char* unit = strchr(name, '_');
    CHECK(unit != NULL);
    size_t bytes = strtoul(unit + 1, &unit, 10);
    bytes *= *unit == 'k' ? KIB : *unit == 'm' ? MIB : 1;
    const int is_stream = strncmp(name, "bw_", 3) == 0;
    const int window = !is_stream ? 1 : bytes <= (size_t)64 * KIB ? 16 : 2;
    CHECK(bytes > 0 && bytes * window <= ROOM && (is_stream || strncmp(name, "pingpong_", 9) == 0));

    const size_t repeats = 1 + MIB / (bytes * window + (size_t)8 * KIB);
    struct sample samples[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        const double began = now();
        for (size_t turn = 0; turn < repeats; turn++) {
            pass(is_first, bytes, window);
            pass(!is_first, is_stream ? 1 : bytes, 1);
        }
        samples[batch].seconds = (now() - began) / (double)repeats;
        samples[batch].crossing = crossing_seconds(shared_word, !is_first);
    }
    qsort(samples, BATCHES, sizeof *samples, by_seconds);
    const double median = samples[BATCHES / 2].seconds;
    if (is_first && is_stream) {
        printf("%s %.1f MB/s\n", name, 1e-6 * (double)(bytes * window) / median);
    } else if (is_first) {
        printf("%s %.4f us\n", name, 1e6 * median / 2);
    }
    if (is_first) {
        printf("crossing_%s %.4f us\n", name, 1e6 * samples[BATCHES / 2].crossing);
    }
}

int main(int count, char** words)
{
    int line[2];
    CHECK(count > 2 && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, line) == 0);
    shared_word = mmap(NULL, sizeof *shared_word, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared_word != MAP_FAILED);
    const pid_t child = fork();
    CHECK(child >= 0);
    alarm(SECONDS_IN_ALL);
    is_first = child != 0;
    bind_to_cpu(!is_first);
    CHECK((memory = aligned_alloc(4096, ROOM)) != NULL);
    memset(memory, 1, ROOM);
    open_endpoint(words[1], line[is_first]);
    for (int index = 2; index < count; index++) {
        measure(words[index]);
    }

    /* A provider may lose what was sent just before its endpoint closes. */
    char byte = 0;
    CHECK(write(line[is_first], &byte, 1) == 1);
    while (recv(line[is_first], &byte, 1, MSG_DONTWAIT) < 0) {
        struct fi_cq_entry entry;
        fi_cq_read(queue, &entry, 1);
    }
    int status = 0;
    return is_first && (waitpid(child, &status, 0) != child || status != 0) ? 2 : 0;
}

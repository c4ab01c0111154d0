// misuse PROVIDER TRIAL...: tests the strict provider itself, with no MPI. Each trial runs in a process of
// its own, on an endpoint that talks to itself, and prints its name and either its result or "aborted".
#include "../../gpu/cuda.h"
#include "fabric.h"

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static struct fi_info* hints;
static struct fi_info* info;
static struct fid_domain* domain;
static struct fid_cq* queue;
static struct fid_ep* endpoint;
static fi_addr_t self;
static struct fi_context2 context;
static char memory[1 << 20];

static void make_hints(const char* provider)
{
    hints = fi_allocinfo();
    hints->caps = FI_MSG | FI_TAGGED | FI_RMA;
    hints->mode = FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_ENDPOINT | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
    hints->fabric_attr->prov_name = strdup(provider);
}

static long open_endpoint(void)
{
    struct fid_fabric* fabric;
    struct fid_av* peers;
    char address[FI_NAME_MAX];
    size_t size = sizeof address;
    long result = fi_getinfo(FI_VERSION(1, 11), NULL, NULL, 0, hints, &info);
    if (result == 0) {
        fi_fabric(info->fabric_attr, &fabric, NULL);
        fi_domain(fabric, info, &domain, NULL);
        fi_av_open(domain, &(struct fi_av_attr){0}, &peers, NULL);
        fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &queue, NULL);
        fi_endpoint(domain, info, &endpoint, NULL);
        fi_ep_bind(endpoint, &peers->fid, 0);
        fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV);
        result = fi_enable(endpoint);
    }
    if (result == 0) {
        fi_getname(&endpoint->fid, address, &size);
        fi_av_insert(peers, address, 1, &self, 0, NULL);
    }
    return result;
}

static void poll_a_while(void)
{
    for (int poll = 0; poll < 10; poll++) {
        fi_cq_read(queue, &(struct fi_cq_entry){0}, 1);
    }
}

static void open_and_connect(void)
{
    open_endpoint();
    while (fi_tinject(endpoint, NULL, 0, self, 1) == -FI_EAGAIN) {
        poll_a_while();
    }
}

static void connect_with_local_regions(void)
{
    hints->domain_attr->mr_mode |= FI_MR_LOCAL;
    open_and_connect();
}

static struct fid_mr* new_region(size_t size, uint64_t access)
{
    struct fid_mr* region = NULL;
    fi_mr_reg(domain, memory, size, access, 0, 7, 0, &region, NULL);
    if ((info->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
        fi_mr_bind(region, &endpoint->fid, 0);
        fi_mr_enable(region);
    }
    return region;
}

static long read_at(size_t offset, uint64_t access, int closes_first)
{
    open_and_connect();
    struct fid_mr* region = new_region(64, access);
    const uint64_t key = fi_mr_key(region);
    const uint64_t origin = (info->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0 ? (uintptr_t)memory : 0;
    if (closes_first) {
        fi_close(&region->fid);
    }
    memory[offset] = 42;
    fi_read(endpoint, memory + 100, 8, NULL, self, origin + offset, key, &context);
    poll_a_while();
    return memory[100];
}

static long read_within_bounds(void)
{
    return read_at(56, FI_REMOTE_READ, 0);
}

static long read_beyond_bounds(void)
{
    return read_at(57, FI_REMOTE_READ, 0);
}

static long read_without_the_right(void)
{
    return read_at(0, FI_REMOTE_WRITE, 0);
}

static long read_a_closed_region(void)
{
    return read_at(0, FI_REMOTE_READ, 1);
}

static long inject_too_much(void)
{
    open_and_connect();
    return fi_inject(endpoint, memory, info->tx_attr->inject_size + 1, self);
}

static long change_a_buffer_in_flight(void)
{
    open_and_connect();
    fi_send(endpoint, memory, 8, NULL, self, &context);
    memory[7]++;
    poll_a_while();
    return 0;
}

static long change_a_long_buffer_before_it_is_fetched(void)
{
    open_and_connect();
    fi_send(endpoint, memory, sizeof memory / 2, NULL, self, &context);
    memory[7]++;
    fi_recv(endpoint, memory + sizeof memory / 2, sizeof memory / 2, NULL, FI_ADDR_UNSPEC,
            &(struct fi_context2){0});
    poll_a_while();
    return 0;
}

static long send_without_a_descriptor(void)
{
    connect_with_local_regions();
    return fi_send(endpoint, memory, 8, NULL, self, &context);
}

static long send_beyond_the_descriptor(void)
{
    connect_with_local_regions();
    return fi_send(endpoint, memory, 9, fi_mr_desc(new_region(8, FI_SEND)), self, &context);
}

static long close_a_region_in_use(void)
{
    connect_with_local_regions();
    struct fid_mr* region = new_region(8, FI_RECV);
    fi_recv(endpoint, memory, 8, fi_mr_desc(region), FI_ADDR_UNSPEC, &context);
    return fi_close(&region->fid);
}

static long close_the_endpoint_before_its_region(void)
{
    open_endpoint();
    new_region(8, FI_REMOTE_READ);
    return fi_close(&endpoint->fid);
}

static long close_the_queue_first(void)
{
    open_endpoint();
    return fi_close(&queue->fid);
}

static long reuse_a_context(void)
{
    open_endpoint();
    fi_recv(endpoint, memory, 8, NULL, FI_ADDR_UNSPEC, &context);
    return fi_recv(endpoint, memory, 8, NULL, FI_ADDR_UNSPEC, &context);
}

static long use_a_long_tag(void)
{
    open_and_connect();
    return fi_tinject(endpoint, NULL, 0, self, (uint64_t)1 << 48);
}

static long flood(void)
{
    open_and_connect();
    for (int message = 0; message < 2000; message++) {
        fi_inject(endpoint, NULL, 0, self);
    }
    poll_a_while();
    return 0;
}

static long flood_in_hybrid_mode(void)
{
    setenv("FI_CXI_RX_MATCH_MODE", "hybrid", 1);
    return flood();
}

static long count_receives_until_refused(void)
{
    open_endpoint();
    long count = 0;
    while (fi_recv(endpoint, memory, 8, NULL, FI_ADDR_UNSPEC, &context) == 0) {
        count++;
    }
    return count;
}

static long count_registrations_of_three(void)
{
    open_endpoint();
    for (int turn = 0; turn < 3; turn++) {
        fi_close(&new_region(sizeof memory, FI_REMOTE_READ)->fid);
    }
    return counted().registrations;
}

static long count_registrations_of_three_sends(void)
{
    open_endpoint();
    for (int turn = 0; turn < 3; turn++) {
        fi_tsend(endpoint, memory, sizeof memory, NULL, self, 0, &context);
    }
    return counted().registrations;
}

static long share_receives(void)
{
    setenv("FI_OFI_RXM_USE_SRX", "1", 1);
    setenv("FI_OFI_RXM_MSG_RX_SIZE", "512", 1);
    return open_endpoint();
}

static long ask_for_depth_4096(void)
{
    setenv("FI_OFI_RXM_MSG_RX_SIZE", "4096", 1);
    setenv("FI_UNIVERSE_SIZE", "2", 1);
    return open_endpoint();
}

static long ask_for_10000_peers(void)
{
    setenv("FI_UNIVERSE_SIZE", "10000", 1);
    return open_endpoint();
}

static long count_endpoints_until_refused(void)
{
    long count = 0;
    while (count < 20 && open_endpoint() == 0) {
        count++;
    }
    return count;
}

static long name_another_domain(void)
{
    hints->domain_attr->name = strdup("other");
    return open_endpoint();
}

#define CUDA(function) ((__typeof__(function)*)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #function))

static char* new_gpu_memory(void)
{
    CUcontext gpu;
    void* address = NULL;
    CUDA(cuInit)(0);
    CUDA(cuDevicePrimaryCtxRetain)(&gpu, 0);
    CUDA(cuCtxSetCurrent)(gpu);
    CUDA(cuMemAlloc_v2)(&address, 64);
    return address;
}

static char* connect_with_gpu(void)
{
    hints->caps |= FI_HMEM;
    hints->domain_attr->mr_mode |= FI_MR_HMEM;
    open_and_connect();
    return new_gpu_memory();
}

static struct fid_mr* new_gpu_region(char* address, int gpu)
{
    const struct fi_mr_attr attributes = {.mr_iov = &(struct iovec){address, 64},
                                          .iov_count = 1,
                                          .access = FI_RECV,
                                          .iface = FI_HMEM_CUDA,
                                          .device.cuda = gpu};
    struct fid_mr* region = NULL;
    fi_mr_regattr(domain, &attributes, 0, &region);
    return region;
}

static long receive_into_gpu_memory(void)
{
    char* address = connect_with_gpu();
    fi_recv(endpoint, address + 8, 1, fi_mr_desc(new_gpu_region(address, 0)), FI_ADDR_UNSPEC, &context);
    fi_inject(endpoint, &(char){42}, 1, self);
    poll_a_while();
    return *(char*)CUDA(stand_in_backing)(address + 8);
}

static long inject_gpu_memory(void)
{
    char* address = connect_with_gpu();
    return fi_inject(endpoint, address, 8, self);
}

static long send_unregistered_gpu_memory(void)
{
    char* address = connect_with_gpu();
    return fi_send(endpoint, address, 8, NULL, self, &context);
}

static long register_gpu_memory_without_hmem(void)
{
    open_endpoint();
    return new_gpu_region(new_gpu_memory(), 0) != NULL;
}

static long name_another_gpu(void)
{
    return new_gpu_region(connect_with_gpu(), 1) != NULL;
}

static long keep_a_region_of_freed_gpu_memory(void)
{
    char* address = connect_with_gpu();
    struct fid_mr* region = new_gpu_region(address, 0);
    CUDA(cuMemFree_v2)(address);
    address = new_gpu_memory();
    return fi_recv(endpoint, address, 8, fi_mr_desc(region), FI_ADDR_UNSPEC, &context);
}

#define TRIAL(function)                                                                                      \
    {                                                                                                        \
#function, function                                                                                  \
    }

static const struct {
    const char* name;
    long (*run)(void);
} trials[] = {
    TRIAL(read_within_bounds),
    TRIAL(read_beyond_bounds),
    TRIAL(read_without_the_right),
    TRIAL(read_a_closed_region),
    TRIAL(inject_too_much),
    TRIAL(change_a_buffer_in_flight),
    TRIAL(change_a_long_buffer_before_it_is_fetched),
    TRIAL(send_without_a_descriptor),
    TRIAL(send_beyond_the_descriptor),
    TRIAL(close_a_region_in_use),
    TRIAL(close_the_endpoint_before_its_region),
    TRIAL(close_the_queue_first),
    TRIAL(reuse_a_context),
    TRIAL(use_a_long_tag),
    TRIAL(flood),
    TRIAL(flood_in_hybrid_mode),
    TRIAL(count_receives_until_refused),
    TRIAL(count_registrations_of_three),
    TRIAL(count_registrations_of_three_sends),
    TRIAL(share_receives),
    TRIAL(ask_for_depth_4096),
    TRIAL(ask_for_10000_peers),
    TRIAL(count_endpoints_until_refused),
    TRIAL(name_another_domain),
    TRIAL(receive_into_gpu_memory),
    TRIAL(inject_gpu_memory),
    TRIAL(send_unregistered_gpu_memory),
    TRIAL(register_gpu_memory_without_hmem),
    TRIAL(name_another_gpu),
    TRIAL(keep_a_region_of_freed_gpu_memory),
};

static void run_trial(const char* name)
{
    for (size_t index = 0; index < sizeof trials / sizeof *trials; index++) {
        if (strcmp(name, trials[index].name) == 0) {
            dprintf(STDOUT_FILENO, "%s %ld\n", name, trials[index].run());
        }
    }
}

int main(int argc, char** argv)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    make_hints(argv[1]);
    fi_getinfo(FI_VERSION(1, 11), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &info); // loads the providers once
    signal(SIGABRT, SIG_DFL); // one of libfabric's libraries takes it
    for (int index = 2; index < argc; index++) {
        int status = 0;
        if (fork() == 0) {
            run_trial(argv[index]);
            _exit(0);
        }
        wait(&status);
        if (status != 0) {
            dprintf(STDOUT_FILENO, "%s aborted\n", argv[index]);
        }
    }
    return 0;
}

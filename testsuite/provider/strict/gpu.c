// FI_HMEM for the memory of the stand-in for CUDA's driver. The card reaches that memory through the alias
// that the stand-in gives, and only by way of a registration.
#include "strict.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

// Values of CUpointer_attribute.
enum { ATTRIBUTE_BUFFER_ID = 7, ATTRIBUTE_DEVICE_ORDINAL = 9 };

static struct {
    void* (*backing)(const void* address);
    int (*attributes)(unsigned count, int* names, void** values, unsigned long long address);
} driver;

static bool is_hmem(const char* state)
{
    const char* text = getenv("STRICT_HMEM");
    return text != NULL && strcmp(text, state) == 0;
}

static bool has_gpus(void)
{
    return flag_variable("STRICT_GPUS", false);
}

// The program may load the driver at any time.
static bool has_driver(void)
{
    void* library =
        driver.backing == NULL && has_gpus() ? dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) : NULL;
    if (library != NULL) {
        driver.backing = dlsym(library, "stand_in_backing");
        driver.attributes = dlsym(library, "cuPointerGetAttributes");
        REQUIRE(driver.backing != NULL && driver.attributes != NULL, "libcuda.so.1 is not the stand-in");
    }
    return driver.backing != NULL;
}

struct gpu_memory find_gpu_memory(const void* address)
{
    struct gpu_memory memory = {.backing = has_driver() ? driver.backing(address) : NULL};
    if (memory.backing != NULL) {
        int names[] = {ATTRIBUTE_BUFFER_ID, ATTRIBUTE_DEVICE_ORDINAL};
        REQUIRE(driver.attributes(2, names, (void*[]){&memory.buffer_id, &memory.ordinal},
                                  (uintptr_t)address) == 0,
                "the driver does not describe its memory at %p", address);
    }
    return memory;
}

bool is_still_allocated(const struct pin* pin)
{
    return pin->gpu.backing == NULL || find_gpu_memory(pin->start).buffer_id == pin->gpu.buffer_id;
}

static bool kernel_has_peer_memory(void)
{
    char line[128] = "";
    FILE* symbols = fopen("/proc/kallsyms", "re");
    if (symbols == NULL) {
        return false;
    }
    const bool has_it = fgets(line, sizeof line, symbols) != NULL && strstr(line, "peer_memory") != NULL;
    fclose(symbols);
    return has_it;
}

// verbs looks only at the kernel and the card, so it offers FI_HMEM even if libfabric knows no CUDA.
bool offers_hmem(void)
{
    return personality()->has_hmem && !is_hmem("absent") &&
           (personality()->family == RXM ? kernel_has_peer_memory() : has_gpus());
}

int permit_cuda_calls(struct endpoint* endpoint, const void* value, size_t size)
{
    REQUIRE(size == sizeof(bool) && endpoint->port == NULL,
            "FI_OPT_CUDA_API_PERMITTED takes a bool, before fi_enable");
    if (!has_gpus() || is_hmem("no-cuda")) {
        return -FI_EINVAL;
    }
    endpoint->forbids_cuda_calls = !*(const bool*)value;
    return 0;
}

// Returns 0, or the error with which the registration fails.
int check_registered_kind(const struct domain* domain, const struct fi_mr_attr* attributes)
{
    const struct iovec memory = *attributes->mr_iov;
    const struct gpu_memory gpu = find_gpu_memory(memory.iov_base);
    const bool has_hmem = (domain->info->caps & FI_HMEM) != 0; // without it, `iface` is ignored
    const enum fi_hmem_iface kind = has_hmem ? attributes->iface : FI_HMEM_SYSTEM;
    if (gpu.backing == NULL) {
        REQUIRE(kind == FI_HMEM_SYSTEM, "fi_mr_regattr: host memory is registered as a device's");
        return 0;
    }
    REQUIRE(kind == FI_HMEM_CUDA, "GPU memory is registered without FI_HMEM in the domain and FI_HMEM_CUDA");
    REQUIRE(attributes->device.cuda == gpu.ordinal, "fi_mr_regattr names GPU %d for memory of GPU %d",
            attributes->device.cuda, gpu.ordinal);
    REQUIRE(find_gpu_memory((char*)memory.iov_base + memory.iov_len - 1).buffer_id == gpu.buffer_id,
            "fi_mr_regattr: the cache cannot watch a region that goes beyond its allocation");
    const int error = is_hmem("no-cuda") ? ENOSYS : is_hmem("refused") ? EFAULT : 0;
    strict_counters.gpu_refusals += error != 0;
    return error;
}

// ofi_rxm leaves a read to the card, whatever the endpoint's capabilities. Any provider copies a short
// message.
void* reach_buffer(const struct operation* operation, struct iovec buffer, const struct region* region)
{
    if (buffer.iov_len == 0 || find_gpu_memory(buffer.iov_base).backing == NULL) {
        return buffer.iov_base;
    }
    const struct request* request = &operation->request;
    const struct endpoint* endpoint = operation->endpoint;
    REQUIRE((request->flags & FI_INJECT) == 0, "%s: GPU memory cannot be injected", request->call);
    REQUIRE(region != NULL, "%s has no descriptor for GPU memory, which FI_MR_HMEM demands", request->call);
    REQUIRE(is_still_allocated(region->pin), "%s: the region's GPU memory has been freed", request->call);
    REQUIRE((endpoint->info->caps & FI_HMEM) != 0 ||
                (request->action == READ && personality()->family == RXM),
            "%s of GPU memory needs FI_HMEM on the endpoint", request->call);
    if (request->action != READ && buffer.iov_len <= personality()->max_eager) {
        REQUIRE(!endpoint->forbids_cuda_calls, "%s would copy GPU memory, but may not call CUDA",
                request->call);
        strict_counters.cuda_calls++;
    }
    strict_counters.gpu_bytes += (int64_t)buffer.iov_len;
    return address_for_card(region, buffer.iov_base);
}

char* address_for_card(const struct region* region, char* address)
{
    const struct pin* pin = region->pin;
    return pin != NULL && pin->gpu.backing != NULL ? pin->gpu.backing + (address - pin->start) : address;
}

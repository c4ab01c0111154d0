// The table of personalities. The providers' figures are from libfabric's source and manuals. The cards'
// limits are typical ones.
#include "personality.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define ATOMIC_ORDER (FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
#define BASIC_MR_MODE (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

// libfabric 1.17's headers lack the formats of these two.
enum { ADDRESS_OF_OPX = FI_ADDR_PSMX3 + 1, ADDRESS_OF_CXI };

#define RXM_OVER_VERBS                                                                                       \
    .family = RXM, .provider = "ofi_rxm", .fabric = "IB-0xfe80000000000000",                                 \
    .address_format = FI_SOCKADDR_IN, .needed_mr_mode = BASIC_MR_MODE, .optional_mr_mode = FI_MR_LOCAL,      \
    .order = FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_WAS | FI_ORDER_WAW | FI_ORDER_RAS | FI_ORDER_RAW |       \
             FI_ORDER_RAR | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW | ATOMIC_ORDER,           \
    .max_message = GIB, .depth = 2048, .iov_limit = 4, .key_size = 4, .cq_data_size = 4, .tag_bits = 64,     \
    .rma_by_card = true, .pins_memory = true, .caches_registrations = true

static const struct personality personalities[] = {
    {
        .name = "mlx5",
        .driver = "mlx5_core",
        .card = {0x15b3, 0x101b, 131072, 32768, 4194303, 8388608, 32767},
        .has_hmem = true,
        RXM_OVER_VERBS,
    },
    {
        .name = "irdma",
        .driver = "ice",
        .card = {0x8086, 0x1592, 32768, 4063, 1048575, 0, 0},
        RXM_OVER_VERBS,
    },
    {
        .name = "efa",
        .family = EFA,
        .provider = "efa",
        .fabric = "efa",
        .driver = "efa",
        .card = {0x1d0f, 0xefa1, 256, 4096, 32768, 0, 0},
        .address_format = FI_ADDR_EFA,
        .address_size = 32,
        .needed_mr_mode = BASIC_MR_MODE,
        .optional_mr_mode = FI_MR_LOCAL,
        .order = FI_ORDER_SAS | ATOMIC_ORDER,
        .inject_size = 4 * KIB,
        .max_message = SIZE_MAX,
        .depth = 4096,
        .iov_limit = 4,
        .key_size = 4,
        .cq_data_size = 4,
        .tag_bits = 64,
        .min_multi_recv = 8 * KIB,
        .max_eager = 64 * KIB,
        .min_pull = MIB,
        .rma_by_card = true,
        .pins_memory = true,
        .has_hmem = true,
    },
    {
        .name = "cxi",
        .family = CXI,
        .provider = "cxi",
        .fabric = "cxi",
        .driver = "cxi_core",
        .card = {0x17db, 0x0501, 0, 0, 0, 0, 0},
        .address_format = ADDRESS_OF_CXI,
        .address_size = 8,
        .needed_mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED,
        .optional_mr_mode = FI_MR_PROV_KEY,
        .order = FI_ORDER_SAS | FI_ORDER_WAW | FI_ORDER_RMA_WAW | FI_ORDER_RMA_RAR | ATOMIC_ORDER,
        .inject_size = 192,
        .max_message = 4 * GIB - 1,
        .depth = 1024,
        .iov_limit = 1,
        .key_size = 4, // 8 with FI_MR_PROV_KEY
        .cq_data_size = 8,
        .auth_key_size = 8,
        .tag_bits = 48,
        .min_multi_recv = 64,
        .max_eager = 16 * KIB,
        .rma_by_card = true,
        .atomics_by_card = true,
        .pins_memory = true,
        .has_hmem = true,
        .caches_registrations = true,
    },
    {
        .name = "opx",
        .family = OPX,
        .provider = "opx",
        .fabric = "OPX",
        .driver = "hfi1",
        .card = {0x8086, 0x24f0, 32768, 16383, 3145727, 1024, 131071},
        .address_format = ADDRESS_OF_OPX,
        .address_size = 8,
        .mode = FI_CONTEXT2,
        .order = FI_ORDER_SAS | ATOMIC_ORDER,
        .inject_size = 16,
        .max_message = SIZE_MAX,
        .depth = SIZE_MAX,
        .iov_limit = 1,
        .key_size = 8,
        .cq_data_size = 4,
        .tag_bits = 64,
        .min_multi_recv = 64,
        .max_eager = 16 * KIB,
        .min_pull = SIZE_MAX,
    },
};

static struct personality chosen = {.name = "provider"};

static void choose_personality(void)
{
    const char* name = getenv("STRICT_PERSONALITY");
    for (size_t index = 0; name != NULL && index < sizeof personalities / sizeof *personalities; index++) {
        if (strcmp(name, personalities[index].name) == 0) {
            chosen = personalities[index];
        }
    }
    REQUIRE(chosen.provider != NULL, "STRICT_PERSONALITY must be mlx5, irdma, efa, cxi or opx");
    if (chosen.family == RXM) {
        chosen.inject_size = chosen.min_multi_recv = size_variable("FI_OFI_RXM_BUFFER_SIZE", 16 * KIB);
        const size_t segmented = size_variable("FI_OFI_RXM_SAR_LIMIT", 8 * chosen.inject_size);
        chosen.max_eager = segmented > chosen.inject_size ? segmented : chosen.inject_size;
    }
}

const struct personality* personality(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_personality);
    return &chosen;
}

size_t size_variable(const char* name, size_t fallback)
{
    const char* text = getenv(name);
    if (text == NULL) {
        return fallback;
    }
    char* end = NULL;
    const size_t value = strtoull(text, &end, 0);
    REQUIRE(end != text && *end == '\0' && *text != '-', "%s is '%s', which is not a size", name, text);
    return value;
}

bool flag_variable(const char* name, bool fallback)
{
    static const char* const words[] = {"0", "1", "no", "yes", "off", "on", "false", "true"};
    const char* text = getenv(name);
    if (text == NULL) {
        return fallback;
    }
    for (size_t index = 0; index < sizeof words / sizeof *words; index++) {
        if (strcasecmp(text, words[index]) == 0) {
            return index % 2 == 1;
        }
    }
    violation("%s is '%s', which is not a boolean", name, text);
}

// A prober's standard error is not the job's, and the job may survive it. So the message goes to a file,
// which testsuite/fabrics/run prints.
void violation(const char* format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    FILE* log = fopen(STRICT_FOLDER "/violations", "ae");
    fprintf(log != NULL ? log : stderr, "strict %s: violation in %s: %s\n", chosen.name,
            program_invocation_short_name, text);
    fflush(log);
    abort();
}

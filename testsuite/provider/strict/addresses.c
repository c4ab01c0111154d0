// Endpoints' addresses, and the address vector.
#include "strict.h"

#include <netinet/in.h>

enum { OPAQUE_MARK = 0xa7 };

size_t address_size(const struct fi_info* info)
{
    return personality()->family == RXM ? info->src_addrlen : personality()->address_size;
}

struct address own_address(const struct fi_info* info, uint32_t serial)
{
    struct address address = {{OPAQUE_MARK}};
    if (personality()->family != RXM) { // the serial comes last, so that a truncated address reaches nobody
        memcpy(address.bytes + address_size(info) - sizeof serial, &serial, sizeof serial);
    } else if (info->addr_format == FI_SOCKADDR_IN) {
        struct sockaddr_in socket = *(const struct sockaddr_in*)info->src_addr;
        socket.sin_port = socket.sin_port != 0 ? socket.sin_port : htons(1024 + serial % 8192);
        memcpy(address.bytes, &socket, sizeof socket);
    } else {
        memcpy(address.bytes, info->src_addr, info->src_addrlen);
        memcpy(address.bytes + offsetof(struct gid_address, service), &serial, sizeof serial);
    }
    return address;
}

// Handles are indices only in an FI_AV_TABLE.
static fi_addr_t first_handle(const struct address_vector* vector)
{
    return vector->domain->info->domain_attr->av_type == FI_AV_MAP ? 0x7f0000000000 : 0;
}

static struct address* entry_of(const struct address_vector* vector, fi_addr_t handle, const char* call)
{
    const fi_addr_t index = handle - first_handle(vector);
    REQUIRE(index < vector->count && vector->addresses[index].bytes[0] != 0,
            "%s: %#" PRIx64 " is not in the address vector", call, handle);
    return &vector->addresses[index];
}

const struct address* address_of_peer(const struct endpoint* endpoint, const struct request* request)
{
    return entry_of(endpoint->peers, request->peer, request->call);
}

static int insert_addresses(struct fid_av* fid, const void* addresses, size_t count, fi_addr_t* handles,
                            uint64_t flags, void* context)
{
    (void)flags, (void)context;
    struct address_vector* vector = (struct address_vector*)fid;
    ENTER(vector->domain);
    const struct fi_info* info = vector->domain->info;
    const size_t size = address_size(info);
    struct address* grown = realloc(vector->addresses, (vector->count + count + 1) * sizeof *grown);
    REQUIRE(grown != NULL, "out of memory");
    vector->addresses = grown;
    for (size_t index = 0; index < count; index++) {
        struct address address = {{0}};
        memcpy(address.bytes, (const char*)addresses + index * size, size);
        REQUIRE(address.bytes[0] == own_address(info, 0).bytes[0],
                "fi_av_insert: the address is not in the domain's format");
        if (handles != NULL) {
            handles[index] = first_handle(vector) + vector->count;
        }
        vector->addresses[vector->count++] = address;
    }
    return (int)count;
}

static int remove_addresses(struct fid_av* fid, fi_addr_t* handles, size_t count, uint64_t flags)
{
    (void)flags;
    struct address_vector* vector = (struct address_vector*)fid;
    ENTER(vector->domain);
    for (size_t index = 0; index < count; index++) {
        *entry_of(vector, handles[index], "fi_av_remove") = (struct address){{0}};
    }
    return 0;
}

static int close_address_vector(struct fid* fid)
{
    struct address_vector* vector = (struct address_vector*)fid;
    ENTER(vector->domain);
    REQUIRE(vector->users == 0, "fi_close of an address vector that an endpoint uses (-FI_EBUSY)");
    vector->domain->users--;
    free(vector->addresses);
    free(vector);
    return 0;
}

int open_address_vector(struct fid_domain* domain, struct fi_av_attr* attributes, struct fid_av** opened,
                        void* context)
{
    static struct fi_ops object_calls = {
        sizeof object_calls, close_address_vector, NOT_MODELLED, NOT_MODELLED, NOT_MODELLED, NULL, NULL};
    static struct fi_ops_av calls = {
        .size = sizeof calls,
        .insert = insert_addresses,
        .insertsvc = NOT_MODELLED,
        .insertsym = NOT_MODELLED,
        .remove = remove_addresses,
        .lookup = NOT_MODELLED,
        .straddr = NOT_MODELLED,
    };
    ENTER((struct domain*)domain);
    const enum fi_av_type type = entered->info->domain_attr->av_type;
    REQUIRE(type == FI_AV_UNSPEC || attributes->type == FI_AV_UNSPEC || attributes->type == type,
            "fi_av_open: the type is not the domain's");
    struct address_vector* vector = allocate(sizeof *vector);
    vector->fid = (struct fid_av){{FI_CLASS_AV, context, &object_calls}, &calls};
    vector->domain = entered;
    entered->users++;
    *opened = &vector->fid;
    return 0;
}

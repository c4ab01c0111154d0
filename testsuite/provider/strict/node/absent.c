// A provider that offers nothing. It hides the built-in one called NAME, which would try to drive a staged
// card.
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>

static int offer_nothing(uint32_t version, const char* node, const char* service, uint64_t flags,
                         const struct fi_info* hints, struct fi_info** offers)
{
    (void)version, (void)node, (void)service, (void)flags, (void)hints, (void)offers;
    return -FI_ENODATA;
}

static int open_nothing(struct fi_fabric_attr* attributes, struct fid_fabric** fabric, void* context)
{
    (void)attributes, (void)fabric, (void)context;
    return -FI_ENODEV;
}

#ifndef NAME
#define NAME "absent"
#endif

struct fi_provider* fi_prov_ini(void)
{
    static struct fi_provider provider = {
        .version = FI_VERSION(999, 0),
        .fi_version = FI_VERSION(2, 99),
        .name = NAME,
        .getinfo = offer_nothing,
        .fabric = open_nothing,
    };
    return &provider;
}

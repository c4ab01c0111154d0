// fi_info.nic. libfabric copies and frees it through its table of operations.
#include "strict.h"

#include <stdio.h>

struct nic {
    struct fid_nic fid;
    struct card card;
    struct fi_device_attr device;
    struct fi_bus_attr bus;
    struct fi_link_attr link;
    char vendor[8];
    char part[8];
};

static int close_nic(struct fid* fid)
{
    free(fid);
    return 0;
}

static int control_nic(struct fid* fid, int command, void* argument)
{
    if (command != FI_DUP) {
        return -FI_ENOSYS;
    }
    *(struct fid_nic**)argument = describe_nic(&((struct nic*)fid)->card);
    return 0;
}

// The text so far is the rest of the fi_info, and `size` is the room after it.
static int print_nic(const struct fid* fid, char* text, size_t size)
{
    snprintf(strchr(text, '\0'), size, "    nic:\n        name: %s\n", ((const struct nic*)fid)->card.device);
    return 0;
}

struct fid_nic* describe_nic(const struct card* card)
{
    static struct fi_ops calls = {sizeof calls, close_nic, NOT_MODELLED, control_nic,
                                  NOT_MODELLED, print_nic, NULL};
    struct nic* nic = allocate(sizeof *nic);
    nic->fid = (struct fid_nic){{FI_CLASS_NIC, NULL, &calls}, &nic->device, &nic->bus, &nic->link, NULL};
    nic->card = *card;
    snprintf(nic->vendor, sizeof nic->vendor, "0x%04x", (uint16_t)personality()->card.vendor);
    snprintf(nic->part, sizeof nic->part, "0x%04x", (uint16_t)personality()->card.part);
    nic->device = (struct fi_device_attr){.name = nic->card.device,
                                          .device_id = nic->part,
                                          .vendor_id = nic->vendor,
                                          .driver = (char*)personality()->driver};
    if (personality()->family != RXM) { // verbs leaves the bus unknown
        nic->bus = (struct fi_bus_attr){FI_BUS_PCI, {card->pci}};
    }
    nic->link = (struct fi_link_attr){.mtu = 4096, .speed = 100000000000, .state = FI_LINK_UP};
    return &nic->fid;
}

// Finds the node's cards in sysfs, which testsuite/fabrics/run stages.
#include "personality.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void read_card(struct card* card, const char* folder)
{
    *card = (struct card){0};
    snprintf(card->device, sizeof card->device, "%s", strrchr(folder, '/') + 1);

    char path[PATH_MAX];
    glob_t netdevs;
    snprintf(path, sizeof path, "%s/device/net/*", folder);
    if (glob(path, 0, NULL, &netdevs) == 0) {
        snprintf(card->netdev, sizeof card->netdev, "%s", strrchr(netdevs.gl_pathv[0], '/') + 1);
        globfree(&netdevs);
    }

    char function[PATH_MAX];
    snprintf(path, sizeof path, "%s/device", folder);
    struct fi_pci_attr* pci = &card->pci;
    REQUIRE(realpath(path, function) != NULL &&
                sscanf(strrchr(function, '/'), "/%hx:%hhx:%hhx.%hhx", &pci->domain_id, &pci->bus_id,
                       &pci->device_id, &pci->function_id) == 4,
            "%s is not a PCI function", path);
}

int list_cards(struct card cards[MAX_CARDS])
{
    glob_t folders;
    if (glob(personality()->family == CXI ? "/sys/class/cxi/*" : "/sys/class/infiniband/*", 0, NULL,
             &folders) != 0) {
        return 0;
    }
    int count = 0;
    for (; count < MAX_CARDS && (size_t)count < folders.gl_pathc; count++) {
        read_card(&cards[count], folders.gl_pathv[count]);
    }
    globfree(&folders);
    return count;
}

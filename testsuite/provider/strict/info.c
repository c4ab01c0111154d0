// fi_getinfo: what each personality offers, and which hints it refuses.
#include "strict.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdio.h>
#include <strings.h>

#define MESSAGE_DIRECTIONS (FI_SEND | FI_RECV)
#define RMA_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACHES (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define ALL_CAPS                                                                                             \
    (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_MULTI_RECV | MESSAGE_DIRECTIONS | RMA_DIRECTIONS | REACHES)

// opx's is that of libfabric 1.18 to 2.5, which has nothing to do with any netdev's name.
static char* domain_name(const struct card* card, int unit)
{
    char* name = NULL;
    const enum family family = personality()->family;
    const int length = family == OPX ? asprintf(&name, "ib%d", unit)
                                     : asprintf(&name, "%s%s", card->device, family == EFA ? "-rdm" : "");
    REQUIRE(length > 0, "out of memory");
    return name;
}

bool is_known_domain(const char* name)
{
    struct card cards[MAX_CARDS];
    bool is_known = personality()->family == OPX;
    for (int unit = list_cards(cards) - 1; unit >= 0 && name != NULL; unit--) {
        char* own = domain_name(&cards[unit], unit);
        is_known |= strcmp(own, name) == 0;
        free(own);
    }
    return is_known;
}

static uint64_t caps_for(uint64_t asked)
{
    uint64_t caps = asked == 0 ? ALL_CAPS : asked;
    if ((caps & (FI_MSG | FI_TAGGED)) != 0 && (caps & MESSAGE_DIRECTIONS) == 0) {
        caps |= MESSAGE_DIRECTIONS;
    }
    if ((caps & (FI_RMA | FI_ATOMIC)) != 0 && (caps & RMA_DIRECTIONS) == 0) {
        caps |= RMA_DIRECTIONS;
    }
    caps |= (caps & REACHES) == 0 ? REACHES : 0;
    return personality()->family == OPX ? caps : caps | FI_MULTI_RECV;
}

// ofi_rxm does atomics in software, so with them it promises less order. The others keep only what is asked.
static uint64_t order_for(const struct fi_info* hints)
{
    const uint64_t order = personality()->order;
    if (personality()->family != RXM) {
        return order & hints->tx_attr->msg_order;
    }
    const uint64_t lost = FI_ORDER_RAW | FI_ORDER_RAR | FI_ORDER_WAW | FI_ORDER_SAW;
    return (hints->caps & FI_ATOMIC) != 0 ? order & ~lost : order;
}

static struct fi_info* make_offer(const struct card* card, int unit, const struct fi_info* hints)
{
    const struct personality* self = personality();
    const bool is_rxm = self->family == RXM;
    struct fi_info* offer = fi_allocinfo();
    offer->caps = caps_for(hints->caps);
    offer->mode = self->mode;
    offer->addr_format = self->address_format;
    offer->nic = describe_nic(card);

    offer->tx_attr->caps = offer->rx_attr->caps = offer->caps;
    offer->tx_attr->mode = offer->rx_attr->mode = offer->mode;
    offer->tx_attr->msg_order = offer->rx_attr->msg_order = order_for(hints);
    offer->tx_attr->iov_limit = offer->rx_attr->iov_limit = self->iov_limit;
    offer->tx_attr->op_flags = hints->tx_attr->op_flags;
    offer->rx_attr->op_flags = hints->rx_attr->op_flags;
    offer->tx_attr->size = is_rxm ? size_variable("FI_OFI_RXM_TX_SIZE", self->depth) : self->depth;
    offer->rx_attr->size = is_rxm ? size_variable("FI_OFI_RXM_RX_SIZE", self->depth) : self->depth;
    offer->tx_attr->inject_size = self->inject_size;
    offer->tx_attr->rma_iov_limit = 1;

    offer->ep_attr->type = FI_EP_RDM;
    offer->ep_attr->max_msg_size = self->max_message;
    offer->ep_attr->mem_tag_format = 0xaaaaaaaaaaaaaaaa >> (64 - self->tag_bits);
    offer->ep_attr->tx_ctx_cnt = offer->ep_attr->rx_ctx_cnt = 1;

    struct fi_domain_attr* domain = offer->domain_attr;
    const struct fi_domain_attr* asked = hints->domain_attr;
    domain->name = domain_name(card, unit);
    domain->caps = offer->caps & REACHES;
    domain->threading = asked->threading != FI_THREAD_UNSPEC ? asked->threading : FI_THREAD_SAFE;
    domain->control_progress = domain->data_progress = FI_PROGRESS_MANUAL;
    domain->resource_mgmt = FI_RM_ENABLED;
    domain->av_type = self->family == EFA ? FI_AV_TABLE : asked->av_type;
    domain->mr_mode = self->needed_mr_mode | (self->optional_mr_mode & asked->mr_mode);
    domain->mr_mode |= (offer->caps & FI_HMEM) != 0 ? FI_MR_HMEM : 0;
    domain->mr_key_size = self->family == CXI && (domain->mr_mode & FI_MR_PROV_KEY) != 0 ? 8 : self->key_size;
    domain->mr_iov_limit = 1;
    domain->cq_data_size = self->cq_data_size;
    domain->ep_cnt = is_rxm ? 1 << 15 : 128;
    if (self->auth_key_size > 0 && asked->auth_key != NULL) {
        domain->auth_key = memcpy(allocate(asked->auth_key_size), asked->auth_key, asked->auth_key_size);
        domain->auth_key_size = asked->auth_key_size;
    }

    offer->fabric_attr->name = strdup(self->fabric);
    offer->fabric_attr->prov_name = is_rxm ? strdup("verbs") : NULL; // libfabric appends the provider's own
    return offer;
}

static bool is_unset_or(const char* asked, const char* name)
{
    return asked == NULL || strcasecmp(asked, name) == 0;
}

static bool fits_auth_key(size_t size)
{
    return size == 0 || size == personality()->auth_key_size || personality()->family == OPX;
}

static bool meets_hints(const struct fi_info* offer, const struct fi_info* hints)
{
    const struct personality* self = personality();
    const struct fi_domain_attr* asked = hints->domain_attr;
    const bool has_targets = (hints->caps & (FI_RMA | FI_ATOMIC)) != 0;
    const uint64_t order = hints->tx_attr->msg_order | hints->rx_attr->msg_order;
    const bool grants_hmem =
        (hints->caps & FI_HMEM) != 0 && (asked->mr_mode & FI_MR_HMEM) != 0 && offers_hmem();
    return (hints->caps & ~(ALL_CAPS | (grants_hmem ? FI_HMEM : 0))) == 0 &&
           (self->mode & ~hints->mode) == 0 &&
           (hints->ep_attr->type == FI_EP_UNSPEC || hints->ep_attr->type == FI_EP_RDM) &&
           (!has_targets || (self->needed_mr_mode & ~asked->mr_mode) == 0) &&
           (order & ~offer->tx_attr->msg_order) == 0 && asked->data_progress != FI_PROGRESS_AUTO &&
           hints->tx_attr->size <= offer->tx_attr->size && hints->rx_attr->size <= offer->rx_attr->size &&
           hints->tx_attr->inject_size <= self->inject_size && hints->tx_attr->iov_limit <= self->iov_limit &&
           hints->ep_attr->max_msg_size <= self->max_message && asked->cq_data_size <= self->cq_data_size &&
           fits_auth_key(asked->auth_key_size) && fits_auth_key(hints->ep_attr->auth_key_size) &&
           is_unset_or(hints->fabric_attr->name, self->fabric) &&
           (self->family == OPX || is_unset_or(asked->name, offer->domain_attr->name));
}

static void set_source(struct fi_info* offer, uint32_t format, const void* address, size_t size)
{
    offer->addr_format = format;
    offer->src_addr = memcpy(allocate(size), address, size);
    offer->src_addrlen = size;
}

// Returns false if the card's netdev has no IPv4 address.
static bool set_ip_source(struct fi_info* offer, const struct card* card)
{
    struct ifaddrs* list = NULL;
    REQUIRE(getifaddrs(&list) == 0, "getifaddrs failed: %m");
    for (const struct ifaddrs* entry = list; entry != NULL && offer->src_addr == NULL;
         entry = entry->ifa_next) {
        if (entry->ifa_addr != NULL && entry->ifa_addr->sa_family == AF_INET &&
            strcmp(entry->ifa_name, card->netdev) == 0) {
            set_source(offer, FI_SOCKADDR_IN, entry->ifa_addr, sizeof(struct sockaddr_in));
        }
    }
    freeifaddrs(list);
    return offer->src_addr != NULL;
}

static void set_gid_source(struct fi_info* offer, int unit)
{
    const struct gid_address address = {
        .family = AF_IB, .partition = 0xffff, .gid = {0xfe, 0x80, [15] = unit + 1}, .port = 1};
    set_source(offer, FI_SOCKADDR_IB, &address, sizeof address);
}

// Only verbs lets a program choose its address, and only the port in it.
static bool take_hinted_address(struct fi_info* offer, const struct fi_info* hints)
{
    const bool is_any_socket = hints->addr_format == FI_SOCKADDR && personality()->family == RXM;
    if (hints->addr_format != FI_FORMAT_UNSPEC && hints->addr_format != offer->addr_format &&
        !is_any_socket) {
        return false;
    }
    if (hints->src_addr == NULL) {
        return true;
    }
    struct sockaddr_in* own = offer->src_addr;
    const struct sockaddr_in* asked = hints->src_addr;
    if (offer->addr_format != FI_SOCKADDR_IN || hints->src_addrlen < sizeof *asked ||
        asked->sin_family != AF_INET || asked->sin_addr.s_addr != own->sin_addr.s_addr) {
        return false;
    }
    own->sin_port = asked->sin_port;
    return true;
}

// libfabric asks ofi_rxm about every core provider, and ofi_rxd asks every core provider.
static bool is_addressed(const struct fi_info* hints)
{
    const char* name = hints->fabric_attr->prov_name;
    return personality()->family != RXM || is_unset_or(name, "verbs") || is_unset_or(name, "ofi_rxm") ||
           is_unset_or(name, "verbs;ofi_rxm");
}

int get_info(uint32_t version, const char* node, const char* service, uint64_t flags,
             const struct fi_info* hints, struct fi_info** offers)
{
    (void)version, (void)node, (void)service, (void)flags;
    struct fi_info* no_hints = fi_allocinfo();
    no_hints->mode = personality()->mode;
    no_hints->tx_attr->msg_order = personality()->order;
    hints = hints != NULL ? hints : no_hints;

    strict_counters.hmem_queries += (hints->caps & FI_HMEM) != 0;
    *offers = NULL;
    struct card cards[MAX_CARDS];
    const bool is_rxm = personality()->family == RXM;
    const int count = is_addressed(hints) && (!is_rxm || rxm_queues_fit()) ? list_cards(cards) : 0;
    // verbs offers each card at its IP address, and then each at its GID. The list is built from its end.
    for (int entry = (is_rxm ? 2 : 1) * count - 1; entry >= 0; entry--) {
        const int unit = entry % count;
        struct fi_info* offer = make_offer(&cards[unit], unit, hints);
        if (entry >= count) {
            set_gid_source(offer, unit);
        }
        const bool has_source = !is_rxm || entry >= count || set_ip_source(offer, &cards[unit]);
        if (has_source && meets_hints(offer, hints) && take_hinted_address(offer, hints)) {
            offer->next = *offers;
            *offers = offer;
        } else {
            fi_freeinfo(offer);
        }
    }
    fi_freeinfo(no_hints);
    return *offers != NULL ? 0 : -FI_ENODATA;
}

// A libfabric provider for tests, loaded through FI_PROVIDER_PATH. It passes everything on to libfabric's own
// TCP provider, apart from what these variables ask for:
//
//   FAULTY_STAGE   load, getinfo, fabric, domain, av_open, cq_open, endpoint, enable, send, tsend or readmsg
//   FAULTY_ACTION  fail, crash or hang, at that stage. tsend and readmsg can also lose the operation,
//                  and tsend can damage its data.
//   FAULTY_PROGRAM the one program in which to do so, such as moorctl; by default, all
//   FAULTY_NODE    the one host on which to do so; by default, all
//   FAULTY_CLOSE   crash: closing an endpoint also crashes, on every host. hang: it hangs, in probers.
//   FAULTY_NAME    what it calls itself, such as efa; by default, faulty
//   FAULTY_CARD    IFACE: offer only that interface, as a card named card0 that has opaque addresses
#define _GNU_SOURCE

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>

#include <errno.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// The inner provider's tables, and copies of them with some entries replaced.
static struct {
    struct fi_ops_fabric fabric;
    struct fi_ops_domain domain;
    struct fi_ops_av av;
    struct fi_ops endpoint;
    struct fi_ops_cm cm;
    struct fi_ops_msg msg;
    struct fi_ops_tagged tagged;
    struct fi_ops_rma rma;
} inner, outer;

static bool is_set_to(const char* name, const char* value)
{
    const char* found = getenv(name);
    return found != NULL && strcmp(found, value) == 0;
}

static void crash(void)
{
    signal(SIGSEGV, SIG_DFL); // in place of a sanitizer's handler
    *(volatile char*)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
}

// Whether the call is to fail. It does not return if it is to crash or hang.
static bool fails_at(const char* stage)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    if (!is_set_to("FAULTY_STAGE", stage) ||
        (getenv("FAULTY_NODE") != NULL && !is_set_to("FAULTY_NODE", host)) ||
        (getenv("FAULTY_PROGRAM") != NULL && !is_set_to("FAULTY_PROGRAM", program_invocation_short_name))) {
        return false;
    }
    if (is_set_to("FAULTY_ACTION", "crash")) {
        crash();
    }
    while (is_set_to("FAULTY_ACTION", "hang")) {
        pause();
    }
    return true;
}

static void replace(char** text, const char* value)
{
    free(*text);
    *text = value != NULL ? strdup(value) : NULL;
}

static const char* inner_name(void)
{
    return fi_version() < FI_VERSION(1, 18) ? "net" : "tcp";
}

// What the inner provider offers for a request that was made of this one.
static struct fi_info* ask_inner(const struct fi_info* request)
{
    struct fi_info* hints = fi_dupinfo(request);
    replace(&hints->fabric_attr->prov_name, inner_name());
    hints->fabric_attr->prov_version = 0;
    if (getenv("FAULTY_CARD") != NULL) {
        replace(&hints->domain_attr->name, getenv("FAULTY_CARD"));
        hints->addr_format = FI_SOCKADDR_IN;
    }
    struct fi_info* offers = NULL;
    fi_getinfo(FI_VERSION(1, 11), NULL, NULL, 0, hints, &offers);
    fi_freeinfo(hints);

    for (struct fi_info** link = &offers; *link != NULL;) {
        struct fi_info* offer = *link;
        const bool is_on_card =
            getenv("FAULTY_CARD") == NULL || is_set_to("FAULTY_CARD", offer->domain_attr->name);
        if (is_on_card && strcmp(offer->fabric_attr->prov_name, inner_name()) == 0) {
            link = &offer->next;
        } else {
            *link = offer->next;
            offer->next = NULL;
            fi_freeinfo(offer);
        }
    }
    return offers;
}

static void scramble(void* address)
{
    for (size_t index = 0; index < sizeof(struct sockaddr_in); index++) {
        ((unsigned char*)address)[index] ^= 0x5a;
    }
}

static int get_opaque_name(fid_t endpoint, void* address, size_t* size)
{
    const int result = inner.cm.getname(endpoint, address, size);
    if (result == 0) {
        scramble(address);
    }
    return result;
}

static int insert_opaque(struct fid_av* table, const void* address, size_t count, fi_addr_t* handles,
                         uint64_t flags, void* context)
{
    struct sockaddr_in plain;
    memcpy(&plain, address, sizeof plain);
    scramble(&plain);
    return count == 1 ? inner.av.insert(table, &plain, 1, handles, flags, context) : -FI_ENOSYS;
}

static ssize_t send_message(struct fid_ep* endpoint, const void* data, size_t size, void* descriptor,
                            fi_addr_t peer, void* context)
{
    return fails_at("send") ? -FI_ENOMEM : inner.msg.send(endpoint, data, size, descriptor, peer, context);
}

static ssize_t send_tagged(struct fid_ep* endpoint, const void* data, size_t size, void* descriptor,
                           fi_addr_t peer, uint64_t tag, void* context)
{
    if (fails_at("tsend")) {
        if (!is_set_to("FAULTY_ACTION", "damage")) {
            return is_set_to("FAULTY_ACTION", "lose") ? 0 : -FI_EIO;
        }
        unsigned char* copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        data = memcpy(copy, data, size);
        copy[size - 1] ^= 1;
    }
    return inner.tagged.send(endpoint, data, size, descriptor, peer, tag, context);
}

static ssize_t read_remote(struct fid_ep* endpoint, const struct fi_msg_rma* message, uint64_t flags)
{
    if (fails_at("readmsg")) {
        return is_set_to("FAULTY_ACTION", "lose") ? 0 : -FI_EACCES;
    }
    return inner.rma.readmsg(endpoint, message, flags);
}

static int control(struct fid* endpoint, int command, void* argument)
{
    return command == FI_ENABLE && fails_at("enable") ? -FI_EINVAL
                                                      : inner.endpoint.control(endpoint, command, argument);
}

static int close_endpoint(struct fid* endpoint)
{
    if (is_set_to("FAULTY_CLOSE", "crash")) {
        crash();
    }
    while (is_set_to("FAULTY_CLOSE", "hang") && strcmp(program_invocation_short_name, "moor-agent") == 0) {
        pause();
    }
    return inner.endpoint.close(endpoint);
}

// Points an object at a copy of its table, which the caller then edits.
#define COPY_TABLE(pointer, member)                                                                          \
    (inner.member = *(pointer), outer.member = inner.member, (pointer) = &outer.member)

static int open_endpoint(struct fid_domain* domain, struct fi_info* info, struct fid_ep** endpoint,
                         void* context)
{
    if (info->ep_attr->type != FI_EP_RDM) { // the inner provider's own, for a connection
        return inner.domain.endpoint(domain, info, endpoint, context);
    }
    struct fi_info* offer = fails_at("endpoint") ? NULL : ask_inner(info);
    const int result = offer == NULL ? -FI_ENODEV : inner.domain.endpoint(domain, offer, endpoint, context);
    fi_freeinfo(offer);
    if (result == 0) {
        COPY_TABLE((*endpoint)->fid.ops, endpoint)->control = control;
        outer.endpoint.close = close_endpoint;
        COPY_TABLE((*endpoint)->msg, msg)->send = send_message;
        COPY_TABLE((*endpoint)->tagged, tagged)->send = send_tagged;
        COPY_TABLE((*endpoint)->rma, rma)->readmsg = read_remote;
        if (getenv("FAULTY_CARD") != NULL) {
            COPY_TABLE((*endpoint)->cm, cm)->getname = get_opaque_name;
        }
    }
    return result;
}

static int open_table(struct fid_domain* domain, struct fi_av_attr* attributes, struct fid_av** table,
                      void* context)
{
    const int result =
        fails_at("av_open") ? -FI_ENOMEM : inner.domain.av_open(domain, attributes, table, context);
    if (result == 0 && getenv("FAULTY_CARD") != NULL) {
        COPY_TABLE((*table)->ops, av)->insert = insert_opaque;
    }
    return result;
}

static int open_queue(struct fid_domain* domain, struct fi_cq_attr* attributes, struct fid_cq** queue,
                      void* context)
{
    return fails_at("cq_open") ? -FI_ENOMEM : inner.domain.cq_open(domain, attributes, queue, context);
}

static int open_domain(struct fid_fabric* fabric, struct fi_info* info, struct fid_domain** domain,
                       void* context)
{
    struct fi_info* offer = fails_at("domain") ? NULL : ask_inner(info);
    const int result = offer == NULL ? -FI_ENODATA : inner.fabric.domain(fabric, offer, domain, context);
    fi_freeinfo(offer);
    if (result == 0) {
        COPY_TABLE((*domain)->ops, domain)->endpoint = open_endpoint;
        outer.domain.av_open = open_table;
        outer.domain.cq_open = open_queue;
    }
    return result;
}

static int open_fabric(struct fi_fabric_attr* attributes, struct fid_fabric** fabric, void* context)
{
    struct fi_fabric_attr passed_on = *attributes;
    passed_on.prov_name = (char*)inner_name();
    passed_on.prov_version = 0;
    const int result = fails_at("fabric") ? -FI_EIO : fi_fabric(&passed_on, fabric, context);
    if (result == 0) {
        COPY_TABLE((*fabric)->ops, fabric)->domain = open_domain;
    }
    return result;
}

static int get_info(uint32_t version, const char* node, const char* service, uint64_t flags,
                    const struct fi_info* hints, struct fi_info** offers)
{
    (void)version, (void)node, (void)service, (void)flags;

    // ofi_rxm and ofi_rxd ask every provider for the other kinds of endpoint.
    if (hints == NULL || hints->ep_attr == NULL || hints->ep_attr->type != FI_EP_RDM || fails_at("getinfo")) {
        return -FI_ENODATA;
    }
    *offers = ask_inner(hints);
    for (struct fi_info* offer = *offers; offer != NULL; offer = offer->next) {
        replace(&offer->fabric_attr->prov_name, NULL); // libfabric fills it in
        if (getenv("FAULTY_CARD") != NULL) {
            replace(&offer->domain_attr->name, "card0");
            offer->addr_format = FI_FORMAT_UNSPEC;
            free(offer->src_addr);
            offer->src_addr = NULL;
            offer->src_addrlen = 0;
        }
    }
    return *offers != NULL ? 0 : -FI_ENODATA;
}

static void clean_up(void) {}

struct fi_provider* fi_prov_ini(void)
{
    // Of two providers with one name, libfabric keeps the later version.
    static struct fi_provider provider = {
        .version = FI_VERSION(999, 0),
        .fi_version = FI_VERSION(2, 99), // Moor asks efa for a recent API
        .getinfo = get_info,
        .fabric = open_fabric,
        .cleanup = clean_up,
    };
    provider.name = getenv("FAULTY_NAME") != NULL ? getenv("FAULTY_NAME") : "faulty";
    return fails_at("load") ? NULL : &provider;
}

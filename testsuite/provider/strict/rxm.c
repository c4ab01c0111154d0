// What ofi_rxm asks of the card beneath it: queues that its variables size, and a connection for each peer.
#include "strict.h"

enum { BUFFERS_PER_POOL = 1024, BUFFER_OVERHEAD = 320, COMPLETION_SIZE = 64, SEND_ENTRY_SIZE = 512 };

bool rxm_shares_receives(void)
{
    return flag_variable("FI_OFI_RXM_USE_SRX", false);
}

static size_t send_depth(void)
{
    return size_variable("FI_OFI_RXM_MSG_TX_SIZE", 128);
}

static size_t receive_depth(void)
{
    return size_variable("FI_OFI_RXM_MSG_RX_SIZE", rxm_shares_receives() ? 4096 : 128);
}

bool rxm_queues_fit(void)
{
    const struct card_limits* card = &personality()->card;
    return send_depth() <= (size_t)card->max_qp_wr && receive_depth() <= (size_t)card->max_qp_wr &&
           (card->max_srq_wr == 0 || receive_depth() <= (size_t)card->max_srq_wr) &&
           (!rxm_shares_receives() || card->max_srq > 0);
}

static size_t buffer_bytes(size_t count)
{
    return count * (personality()->inject_size + BUFFER_OVERHEAD);
}

static void pin_queues(struct endpoint* endpoint, size_t bytes)
{
    endpoint->pinned_bytes += bytes;
    strict_counters.pinned_bytes += (int64_t)bytes;
}

// One completion queue has room for the queues of every possible peer.
int rxm_open_queues(struct endpoint* endpoint)
{
    const size_t universe = size_variable("FI_UNIVERSE_SIZE", 1024);
    const size_t entries = receive_depth() * (rxm_shares_receives() ? 1 : universe) + send_depth() * universe;
    if (entries > (size_t)personality()->card.max_cqe) {
        return -FI_EINVAL;
    }
    size_t rounded = 1;
    while (rounded <= entries) {
        rounded *= 2;
    }
    const size_t receive_pools = rxm_shares_receives() ? (receive_depth() - 1) / BUFFERS_PER_POOL + 1 : 1;
    const size_t bytes = rounded * COMPLETION_SIZE + buffer_bytes((1 + receive_pools) * BUFFERS_PER_POOL);
    if (!may_pin(bytes)) {
        return -FI_ENOMEM;
    }
    pin_queues(endpoint, bytes);
    endpoint->send_depth = send_depth();
    return 0;
}

// Connecting needs the peer to poll. Until then, every transfer to it is refused.
bool rxm_connect(struct endpoint* endpoint, struct port* peer)
{
    const struct port_id id = id_of(peer);
    __typeof__(*endpoint->connecting)* attempt = &endpoint->connecting[id.slot];
    if (endpoint->port->connections[id.slot] != id.serial) {
        if (attempt->serial != id.serial) {
            attempt->serial = id.serial;
            attempt->answers = ask_port(peer);
        }
        if (attempt->answers == peer->answers) {
            return false;
        }
        endpoint->port->connections[id.slot] = id.serial;
        peer->connections[id_of(endpoint->port).slot] = endpoint->serial;
    }
    if (!attempt->is_counted) {
        attempt->is_counted = true;
        attempt->address = peer->address;
        strict_counters.queue_pairs++;
        pin_queues(endpoint, send_depth() * SEND_ENTRY_SIZE);
    }
    return true;
}

bool rxm_is_connected(const struct endpoint* endpoint, const struct address* address)
{
    for (int slot = 0; slot < MAX_PORTS; slot++) {
        if (endpoint->connecting[slot].is_counted &&
            memcmp(&endpoint->connecting[slot].address, address, sizeof *address) == 0) {
            return true;
        }
    }
    return false;
}

bool rxm_take_credit(struct endpoint* endpoint, const struct port* peer)
{
    size_t* queued = &endpoint->connecting[id_of(peer).slot].queued;
    return *queued < endpoint->send_depth && ++*queued != 0;
}

// The network is slower than the program: a poll finds that one entry has left a full queue.
void rxm_return_credits(struct endpoint* endpoint)
{
    for (int slot = 0; slot < MAX_PORTS; slot++) {
        size_t* queued = &endpoint->connecting[slot].queued;
        *queued = *queued == endpoint->send_depth ? *queued - 1 : 0;
    }
}

void rxm_close_queues(struct endpoint* endpoint)
{
    strict_counters.pinned_bytes -= (int64_t)endpoint->pinned_bytes;
    for (int slot = 0; slot < MAX_PORTS; slot++) {
        strict_counters.queue_pairs -= endpoint->connecting[slot].is_counted;
    }
}

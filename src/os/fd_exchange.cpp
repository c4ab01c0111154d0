#include "os/fd_exchange.hpp"

#include "os/unix_socket.hpp"
#include "util/error.hpp"

#include <sys/socket.h>

#include <cstring>

namespace moor::os {
namespace {

// One buffer and room for one descriptor, as sendmsg and recvmsg take them.
struct MessageWithFd {
    iovec data;
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    msghdr header = {nullptr, 0, &data, 1, control, sizeof control, 0};
};

} // namespace

void send_fd(const Descriptor& socket, const Descriptor& file)
{
    const std::byte carrier[1] = {}; // a stream socket cannot send a descriptor without data
    send_with_fd(socket.get(), carrier, file);
}

Descriptor receive_fd(const Descriptor& socket)
{
    std::byte carrier[1];
    Descriptor file;
    if (receive_with_fd(socket.get(), carrier, file) > 0 && !file) {
        fail_for_dropped_fd();
    }
    return file;
}

void serve_fd(const Descriptor& listener, const Descriptor& file)
{
    while (const Descriptor receiver = accept_connection(listener)) {
        if (file && peer_is_own_user(receiver)) {
            send_fd(receiver, file);
        }
    }
}

Descriptor accept_fd(const Descriptor& listener)
{
    while (const Descriptor sender = accept_connection(listener)) {
        if (peer_is_own_user(sender)) {
            Descriptor file = receive_fd(sender);
            if (!file) {
                fail_for_dropped_fd();
            }
            return file;
        }
    }
    return {};
}

ssize_t send_with_fd(int socket, std::span<const std::byte> bytes, const Descriptor& file)
{
    MessageWithFd message = {{const_cast<std::byte*>(bytes.data()), bytes.size()}};
    if (file) {
        const int number = file.get();
        cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(sizeof number);
        std::memcpy(CMSG_DATA(rights), &number, sizeof number);
    } else {
        message.header.msg_controllen = 0;
    }
    return sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t receive_with_fd(int socket, std::span<std::byte> bytes, Descriptor& file)
{
    MessageWithFd message = {{bytes.data(), bytes.size()}};
    const ssize_t size = recvmsg(socket, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    const cmsghdr* rights = size > 0 ? CMSG_FIRSTHDR(&message.header) : nullptr;
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(rights), sizeof number);
        file = Descriptor(number);
    }
    return size;
}

void fail_for_dropped_fd()
{
    fail("cannot receive the node's shared memory: too many files are open\n  try: raise ulimit -n");
}

} // namespace moor::os

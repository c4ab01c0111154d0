#include "os/line_socket.hpp"

#include <sys/socket.h>

#include <cerrno>

namespace moor::os {

LineSocket::LineSocket(Descriptor socket, std::size_t max_line_size)
    : socket_(std::move(socket)), max_line_size_(max_line_size)
{
}

void LineSocket::send(std::string_view line) const
{
    const std::string whole = std::string(line) + "\n";
    ::send(socket_.get(), whole.data(), whole.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

std::optional<std::string> LineSocket::receive()
{
    while (input_.find('\n') == std::string::npos) {
        char part[1024];
        const ssize_t size = recv(socket_.get(), part, sizeof part, MSG_DONTWAIT);
        if (size <= 0 || input_.size() > max_line_size_) {
            is_closed_ = size >= 0 || errno != EAGAIN;
            return std::nullopt;
        }
        input_.append(part, size);
    }
    std::string line = input_.substr(0, input_.find('\n'));
    input_.erase(0, line.size() + 1);
    return line;
}

} // namespace moor::os

// Lines of text on a stream socket, for protocols that other programs or other releases speak too.
#pragma once

#include "os/descriptor.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace moor::os {

class LineSocket {
public:
    // A peer that sends a longer line counts as closed.
    LineSocket(Descriptor socket, std::size_t max_line_size);

    const Descriptor& socket() const { return socket_; }

    // Adds the newline. It never blocks, so the line must fit the socket's buffer. A closed peer is no error.
    void send(std::string_view line) const;

    // The next whole line without its newline, if one has arrived. It never blocks.
    std::optional<std::string> receive();
    bool is_closed() const { return is_closed_; }

private:
    Descriptor socket_;
    std::size_t max_line_size_;
    std::string input_;
    bool is_closed_ = false;
};

} // namespace moor::os

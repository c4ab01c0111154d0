#include "rpc/handshake.hpp"

#include "os/random.hpp"
#include "util/error.hpp"

#include <cstring>

namespace moor::rpc {

Password random_password()
{
    return {os::random_number(), os::random_number(), os::random_number(), os::random_number()};
}

Encoded Handshake::write()
{
    if (step_ < nonces_.size()) {
        nonces_[step_] = {os::random_number(), os::random_number()};
    }
    Encoded message = current_message();
    step_++;
    return message;
}

void Handshake::read(std::span<const std::byte> message)
{
    if (step_ < nonces_.size() && message.size() == message_size) {
        std::memcpy(nonces_[step_].data(), message.data(), sizeof(Nonce));
    }
    if (!equal_in_constant_time(message, current_message())) {
        fail("the other end does not know the password");
    }
    step_++;
}

Handshake::Ciphers Handshake::ciphers() const
{
    const Cipher of_client(derive(steps));
    const Cipher of_server(derive(steps + 1));
    return role_ == Role::client ? Ciphers{of_client, of_server} : Ciphers{of_server, of_client};
}

Digest Handshake::derive(std::size_t step) const
{
    Encoded text;
    Writer(text).all(secret_.purpose, step, nonces_);
    return hmac(std::as_bytes(std::span(secret_.password)), text);
}

Encoded Handshake::current_message() const
{
    const Digest proof = derive(step_);
    Encoded message(message_size);
    std::memcpy(message.data(), nonces_[step_ % 2].data(), sizeof(Nonce));
    std::memcpy(message.data() + sizeof(Nonce), proof.data(), proof.size());
    return message;
}

} // namespace moor::rpc

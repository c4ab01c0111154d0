// The mutual challenge and response by which both ends of a connection prove that they know one secret.
//
//     step 0  client: its nonce, and a proof    the server answers nobody who lacks one
//     step 1  server: its nonce, and a proof    the client now trusts the server
//     step 2  client: its nonce, and a proof    the server now trusts the client
//
// A proof is the HMAC, keyed with the password, of the purpose, the step and the nonces so far. The step
// identifies the sender, so a proof cannot be reflected. Each of the last two proofs covers its receiver's
// fresh nonce, so it cannot be replayed. The keys of the two directions are derived in the same way, as steps
// 3 and 4.
#pragma once

#include "rpc/crypto.hpp"
#include "util/codec.hpp"

#include <array>
#include <cstdint>
#include <span>

namespace moor::rpc {

using Password = std::array<std::uint64_t, 4>;

Password random_password();

// The kind of server. A proof that was made for one kind is invalid for the others.
enum class Purpose : std::uint8_t { hub, mpiexec, mpi_port };

struct Secret {
    Password password = {};
    Purpose purpose = Purpose::hub;

    void fields(auto& visit) { visit.all(password, purpose); }
};

enum class Role : std::uint8_t { client, server };

class Handshake {
    using Nonce = std::array<std::uint64_t, 2>;

public:
    static constexpr std::size_t message_size = sizeof(Nonce) + sizeof(Digest);

    struct Ciphers {
        Cipher sending;
        Cipher receiving;
    };

    Handshake(const Secret& secret, Role role) : secret_(secret), role_(role) {}

    bool is_done() const { return step_ == steps; }
    bool must_write() const { return !is_done() && (step_ % 2 == 0) == (role_ == Role::client); }

    Encoded write();

    // Throws an Error if the message is not the other end's proof for this step.
    void read(std::span<const std::byte> message);

    // Valid once the handshake is done.
    Ciphers ciphers() const;

private:
    static constexpr std::size_t steps = 3;

    Digest derive(std::size_t step) const;
    Encoded current_message() const;

    Secret secret_;
    Role role_;
    std::size_t step_ = 0;
    std::array<Nonce, 2> nonces_ = {}; // the client's and the server's; zero until they are known
};

} // namespace moor::rpc

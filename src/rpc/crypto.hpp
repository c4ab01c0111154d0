// The cryptography of Moor's own connections, all of it Nettle's: HMAC-SHA-256 and AES-256-GCM.
#pragma once

#include "util/codec.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace moor::rpc {

using Digest = std::array<std::uint8_t, 32>;

Digest hmac(std::span<const std::byte> key, std::span<const std::byte> text);

// The time that it takes does not tell where they differ.
bool equal_in_constant_time(std::span<const std::byte> one, std::span<const std::byte> other);

// One direction of one connection, which must have the key to itself. A record's position is its nonce, so a
// record that is repeated, moved or left out is noticed like one that is changed.
class Cipher {
public:
    static constexpr std::size_t tag_size = 16;

    explicit Cipher(const Digest& key) : key_(key) {}

    Encoded encrypt(std::span<const std::byte> plaintext);

    // Throws an Error unless this is the next record that the other end has encrypted.
    Encoded decrypt(std::span<const std::byte> record);

private:
    Digest key_; // expanded anew for each record, which is quick, and spares the hub 8 KiB for each node
    std::uint64_t position_ = 0;
};

} // namespace moor::rpc

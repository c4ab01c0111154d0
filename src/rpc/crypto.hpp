// HMAC-SHA-256 and AES-256-GCM for the control connections, as thin wrappers around Nettle.
#pragma once

#include "util/codec.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace moor::rpc {

using Digest = std::array<std::uint8_t, 32>;

Digest hmac(std::span<const std::byte> key, std::span<const std::byte> text);

// Its running time does not reveal where the arguments differ.
bool equal_in_constant_time(std::span<const std::byte> one, std::span<const std::byte> other);

// Encrypts or decrypts one direction of one connection. The key must be used for nothing else. A record's
// sequence number is its nonce, so a repeated, reordered or missing record is detected just as a modified one
// is.
class Cipher {
public:
    static constexpr std::size_t tag_size = 16;

    explicit Cipher(const Digest& key) : key_(key) {}

    Encoded encrypt(std::span<const std::byte> plaintext);

    // Throws an Error unless this is the next record that the other end has encrypted.
    Encoded decrypt(std::span<const std::byte> record);

private:
    Digest key_; // expanded for each record: that is fast, and saves the hub 8 KiB for each node
    std::uint64_t position_ = 0;
};

} // namespace moor::rpc

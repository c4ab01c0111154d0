#include "rpc/crypto.hpp"

#include "util/error.hpp"

#include <nettle/gcm.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <nettle/version.h>

#include <cstring>

namespace moor::rpc {
namespace {

static_assert(sizeof(Digest) == SHA256_DIGEST_SIZE);
static_assert(sizeof(Digest) == AES256_KEY_SIZE);
static_assert(Cipher::tag_size == GCM_DIGEST_SIZE);

const std::uint8_t* as_octets(std::span<const std::byte> bytes)
{
    return reinterpret_cast<const std::uint8_t*>(bytes.data());
}

// In Nettle 4 the digest functions take no size.
template <class Function, class Context>
void write_digest(Function digest, Context& context, std::span<std::uint8_t> result)
{
#if NETTLE_VERSION_MAJOR >= 4
    digest(&context, result.data());
#else
    digest(&context, result.size(), result.data());
#endif
}

void start_record(gcm_aes256_ctx& context, const Digest& key, std::uint64_t position)
{
    std::uint8_t nonce[GCM_IV_SIZE] = {};
    std::memcpy(nonce, &position, sizeof position);
    gcm_aes256_set_key(&context, key.data());
    gcm_aes256_set_iv(&context, sizeof nonce, nonce);
}

} // namespace

Digest hmac(std::span<const std::byte> key, std::span<const std::byte> text)
{
    hmac_sha256_ctx context;
    hmac_sha256_set_key(&context, key.size(), as_octets(key));
    hmac_sha256_update(&context, text.size(), as_octets(text));
    Digest digest = {};
    write_digest(hmac_sha256_digest, context, digest);
    return digest;
}

bool equal_in_constant_time(std::span<const std::byte> one, std::span<const std::byte> other)
{
    return one.size() == other.size() && memeql_sec(one.data(), other.data(), one.size()) != 0;
}

Encoded Cipher::encrypt(std::span<const std::byte> plaintext)
{
    Encoded record(plaintext.size() + tag_size);
    auto* output = reinterpret_cast<std::uint8_t*>(record.data());
    gcm_aes256_ctx context;
    start_record(context, key_, position_++);
    gcm_aes256_encrypt(&context, plaintext.size(), output, as_octets(plaintext));
    write_digest(gcm_aes256_digest, context, {output + plaintext.size(), tag_size});
    return record;
}

Encoded Cipher::decrypt(std::span<const std::byte> record)
{
    if (record.size() > tag_size) {
        Encoded plaintext(record.size() - tag_size);
        std::array<std::uint8_t, tag_size> tag = {};
        gcm_aes256_ctx context;
        start_record(context, key_, position_++);
        gcm_aes256_decrypt(&context, plaintext.size(), reinterpret_cast<std::uint8_t*>(plaintext.data()),
                           as_octets(record));
        write_digest(gcm_aes256_digest, context, tag);
        if (equal_in_constant_time(std::as_bytes(std::span(tag)), record.last(tag_size))) {
            return plaintext;
        }
    }
    fail("a message was damaged or forged on its way");
}

} // namespace moor::rpc

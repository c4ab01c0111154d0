#include "util/codec.hpp"

#include "util/error.hpp"

#include <algorithm>

namespace moor {
namespace {

// A dictionary index takes one byte, so this limits how much larger than its input a decoded value can be.
constexpr std::size_t max_remembered_length = 32;

constexpr std::uint64_t digit_mask = 0x7f;
constexpr std::uint64_t more_digits = 0x80;

} // namespace

// The dictionary starts with the common providers' names, which would otherwise fill a quarter of a node's
// record.
RecentStrings::RecentStrings()
{
    for (const std::string_view common : {"net", "tcp", "net;ofi_rxm", "tcp;ofi_rxm", "udp;ofi_rxd",
                                          "sockets", "verbs;ofi_rxm", "verbs;ofi_rxd"}) {
        remember(common);
    }
}

void RecentStrings::remember(std::string_view text)
{
    if (size_ < capacity && !text.empty() && text.size() <= max_remembered_length) {
        strings_[size_++] = text;
    }
}

Writer::Writer(Encoded& output) : output_(output)
{
    number(encoding_version);
}

void Writer::raw(std::span<const std::byte> bytes)
{
    output_.insert(output_.end(), bytes.begin(), bytes.end());
}

// LEB128: seven bits in each byte, lowest first.
void Writer::number(std::uint64_t value)
{
    for (; value > digit_mask; value >>= 7) {
        output_.push_back(static_cast<std::byte>(value | more_digits));
    }
    output_.push_back(static_cast<std::byte>(value));
}

// A string is either its dictionary index, or the dictionary's capacity plus its length, followed by its
// characters.
void Writer::put(const std::string& text)
{
    const auto recent = recent_.all();
    if (const auto found = std::find(recent.begin(), recent.end(), text); found != recent.end()) {
        number(found - recent.begin());
        return;
    }
    number(RecentStrings::capacity + text.size());
    raw(std::as_bytes(std::span(text)));
    recent_.remember(text);
}

void Writer::put(const Encoded& bytes)
{
    number(bytes.size());
    raw(bytes);
}

Reader::Reader(std::span<const std::byte> input) : input_(input)
{
    if (const std::uint64_t version = number(UINT64_MAX); version != encoding_version) {
        fail("a message has format {}, and this release of Moor reads format {}\n"
             "  try: use the plugin and the library of the same release",
             version, encoding_version);
    }
}

void Reader::raw(std::span<std::byte> bytes)
{
    std::ranges::copy(take(bytes.size()), bytes.begin());
}

void Reader::finish() const
{
    if (!input_.empty()) {
        fail("a message has {} bytes too many", input_.size());
    }
}

std::uint64_t Reader::number(std::uint64_t max_value)
{
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        const auto byte = static_cast<std::uint64_t>(take(1)[0]);
        const std::uint64_t digit = byte & digit_mask;
        value |= digit << shift;
        if (value > max_value || value >> shift != digit) {
            break;
        }
        if ((byte & more_digits) == 0) {
            return value;
        }
    }
    fail("a message holds a number that is out of range");
}

std::span<const std::byte> Reader::take(std::size_t size)
{
    if (size > input_.size()) {
        fail("a message is cut short");
    }
    const auto taken = input_.first(size);
    input_ = input_.subspan(size);
    return taken;
}

void Reader::get(std::string& text)
{
    const std::uint64_t head = number(UINT32_MAX);
    if (head >= RecentStrings::capacity) {
        const auto bytes = take(head - RecentStrings::capacity);
        const std::string_view characters(reinterpret_cast<const char*>(bytes.data()), bytes.size());
        recent_.remember(characters);
        text = characters;
    } else if (head < recent_.all().size()) {
        text = recent_.all()[head];
    } else {
        fail("a message refers to a string that it does not hold");
    }
}

void Reader::get(Encoded& bytes)
{
    const auto taken = take(number(UINT32_MAX));
    bytes.assign(taken.begin(), taken.end());
}

} // namespace moor

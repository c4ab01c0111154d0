#include "rpc/address_table.hpp"

#include "util/error.hpp"

#include <cstring>

namespace moor::rpc {
namespace {

// The image is a count, that many entries in order of rank, and then the addresses.
using EntryCount = std::uint32_t;

struct Entry {
    Rank rank;
    std::uint32_t offset;
    std::uint32_t size;
};

std::span<const std::byte> slice(std::span<const std::byte> image, std::size_t offset, std::size_t size)
{
    if (offset + size > image.size()) {
        fail("the directory of the ranks' addresses is damaged");
    }
    return image.subspan(offset, size);
}

template <class Value>
Value read_at(std::span<const std::byte> image, std::size_t offset)
{
    Value value = {};
    std::memcpy(&value, slice(image, offset, sizeof value).data(), sizeof value);
    return value;
}

} // namespace

Encoded encode_address_table(std::vector<RankAddress> addresses)
{
    std::sort(addresses.begin(), addresses.end(),
              [](const RankAddress& one, const RankAddress& other) { return one.rank < other.rank; });
    const EntryCount count = addresses.size();
    Encoded image(sizeof count + count * sizeof(Entry));
    std::memcpy(image.data(), &count, sizeof count);
    for (std::size_t index = 0; index < count; index++) {
        const auto& [rank, address] = addresses[index];
        const Entry entry = {rank, static_cast<std::uint32_t>(image.size()),
                             static_cast<std::uint32_t>(address.size())};
        std::memcpy(&image[sizeof count + index * sizeof entry], &entry, sizeof entry);
        image.insert(image.end(), address.begin(), address.end());
    }
    return image;
}

std::optional<plan::FabricAddress> find_rank_address(std::span<const std::byte> table, Rank rank)
{
    std::size_t low = 0;
    std::size_t high = read_at<EntryCount>(table, 0);
    while (low < high) {
        const std::size_t middle = (low + high) / 2;
        const auto entry = read_at<Entry>(table, sizeof(EntryCount) + middle * sizeof(Entry));
        if (entry.rank == rank) {
            const auto address = slice(table, entry.offset, entry.size);
            return plan::FabricAddress(address.begin(), address.end());
        }
        if (entry.rank < rank) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return std::nullopt;
}

} // namespace moor::rpc

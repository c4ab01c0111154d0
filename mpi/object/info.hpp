// An info object: keys and values, in the order in which the keys were first set.
#pragma once

#include "mpi/object/object.hpp"

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moor::mpi {

class Info : public Object {
public:
    using Handle = MPI_Info;
    static constexpr Handle null_handle = MPI_INFO_NULL;
    static constexpr int error_class = MPI_ERR_INFO;
    static constexpr const char* noun = "info object";
    static void define_predefined();

    using Entry = std::pair<std::string, std::string>;

    // MPI_INFO_ENV. It starts with what the process knows of itself, and initialization adds the rest.
    static Info& environment();

    // Sets `command` and `argv`.
    void set_command(std::span<const std::string> words);

    // The view lasts until the next change.
    std::optional<std::string_view> get(std::string_view key) const;
    const std::vector<Entry>& entries() const { return entries_; }
    Ref<Info> copy() const;

    void set(std::string_view key, std::string_view value);
    bool remove(std::string_view key); // false if there was no such key

private:
    std::vector<Entry> entries_;
};

// For an argument that may be MPI_INFO_NULL, which has no keys.
inline std::optional<std::string_view> value_in(const Info* info, std::string_view key)
{
    return info != nullptr ? info->get(key) : std::nullopt;
}

} // namespace moor::mpi

#include "mpi/generated/info.hpp"

namespace moor::mpi {
namespace {

std::string_view checked_key(std::string_view key)
{
    if (key.empty() || key.size() > MPI_MAX_INFO_KEY) {
        reject(MPI_ERR_INFO_KEY, "key has {} characters, but must have 1 to {}", key.size(),
               MPI_MAX_INFO_KEY);
    }
    return key;
}

std::optional<std::string_view> look_up_key(const Info& info, std::string_view key, int& found)
{
    const auto value = info.get(checked_key(key));
    found = value ? 1 : 0;
    return value;
}

} // namespace

void call::info_create(Ref<Info>& made)
{
    made = make_ref<Info>();
}

// Leaves out what initialization adds to MPI_INFO_ENV, so that the answer is the same at any time.
void call::info_create_env(int argc, char** argv, Ref<Info>& made)
{
    std::vector<std::string> words;
    for (int i = 0; argv != nullptr && i < argc && argv[i] != nullptr; i++) {
        words.emplace_back(argv[i]);
    }

    made = make_ref<Info>();
    for (const char* key : {"command", "argv", "host", "arch", "wdir"}) {
        if (const auto value = Info::environment().get(key)) {
            made->set(key, *value);
        }
    }
    if (const char* ranks = std::getenv("MOOR_RANK_COUNT")) {
        made->set("maxprocs", ranks);
    }
    made->set_command(words);
}

void call::info_dup(Info& info, Ref<Info>& made)
{
    made = info.copy();
}

void call::info_free(Info& info)
{
    if (info.is_predefined()) {
        reject(MPI_ERR_INFO, "info is MPI_INFO_ENV, which cannot be freed");
    }
}

void call::info_set(Info& info, std::string_view key, std::string_view value)
{
    if (value.size() > MPI_MAX_INFO_VAL) {
        reject(MPI_ERR_INFO_VALUE, "value has {} characters, but may have at most {}", value.size(),
               MPI_MAX_INFO_VAL);
    }
    info.set(checked_key(key), value);
}

void call::info_delete(Info& info, std::string_view key)
{
    if (!info.remove(checked_key(key))) {
        reject(MPI_ERR_INFO_NOKEY, "key is '{}', which is not set", key);
    }
}

void call::info_get_string(Info& info, std::string_view key, int& capacity, Array<char> text, int& found)
{
    char* room = text.first(natural(named("buflen", capacity))).data();
    if (const auto value = look_up_key(info, key, found)) {
        copy_text(*value, room, capacity);
        capacity = static_cast<int>(value->size()) + 1;
    }
}

// Here the length leaves out the terminator.
void call::info_get(Info& info, std::string_view key, int length, char* text, int& found)
{
    if (const auto value = look_up_key(info, key, found)) {
        copy_text(*value, text, std::min(length, INT_MAX - 1) + 1);
    }
}

void call::info_get_valuelen(Info& info, std::string_view key, int& length, int& found)
{
    if (const auto value = look_up_key(info, key, found)) {
        length = static_cast<int>(value->size());
    }
}

void call::info_get_nkeys(Info& info, int& keys)
{
    keys = static_cast<int>(info.entries().size());
}

void call::info_get_nthkey(Info& info, int index, char* key)
{
    if (index < 0 || index >= std::ssize(info.entries())) {
        reject(MPI_ERR_ARG, "n is {}, but the info object has {} key(s)", index, info.entries().size());
    }
    copy_text(info.entries()[index].first, key, MPI_MAX_INFO_KEY + 1);
}

} // namespace moor::mpi

#include "mpi/object/attributes.hpp"

namespace moor::mpi {
namespace {

// Neither binary interface has a predefined key in this range.
constexpr int first_keyval = 0x1000;
constexpr int last_keyval = 0x1fffffff;

// Never destroyed, because programs call MPI from their own exit handlers.
std::map<int, Keyval*>& live_keyvals()
{
    static auto* keyvals = new std::map<int, Keyval*>;
    return *keyvals;
}

// Numbers are reused only after the counter wraps, so that a stale keyval is detected.
int unused_keyval_number()
{
    static int last = last_keyval;
    do {
        last = last == last_keyval ? first_keyval : last + 1;
    } while (live_keyvals().contains(last));
    return last;
}

} // namespace

Keyval::Keyval(abi::Key owner, const Callbacks& first_callbacks)
    : callbacks(first_callbacks), owner_(owner), number_(unused_keyval_number())
{
    live_keyvals()[number_] = this;
    retain();
}

Keyval::~Keyval()
{
    live_keyvals().erase(number_);
}

Keyval* Keyval::find_any(int number)
{
    const auto found = live_keyvals().find(number);
    return found != live_keyvals().end() ? found->second : nullptr;
}

Keyval& Keyval::find(int number, abi::Key owner, const char* noun)
{
    if (number == MPI_KEYVAL_INVALID) {
        reject(MPI_ERR_KEYVAL, "keyval is MPI_KEYVAL_INVALID");
    }
    Keyval* found = find_any(number);
    if (found == nullptr) {
        reject(MPI_ERR_KEYVAL, "keyval is {:#x}, which is predefined, has been freed, or never existed",
               static_cast<unsigned>(number));
    }
    if (found->owner_ != owner) {
        reject(MPI_ERR_KEYVAL, "keyval is {:#x}, which was not created for a {}", number, noun);
    }
    return *found;
}

// Libraries free their key from its own delete function, which runs once for each object.
void Keyval::free()
{
    if (!std::exchange(is_freed_, true)) {
        release();
    }
}

void Keyval::check(const char* purpose, int code) const
{
    if (code != MPI_SUCCESS) {
        reject(code, "the {} function of keyval {:#x} returned {}", purpose, number_, code);
    }
}

std::optional<void*> Attributes::get(const Keyval& keyval) const
{
    const auto found = entries_.find(keyval.number());
    return found != entries_.end() ? std::optional(found->second.value) : std::nullopt;
}

std::vector<Ref<Keyval>> Attributes::keyvals() const
{
    std::map<std::uint64_t, Keyval*> by_age;
    for (const auto& [number, entry] : entries_) {
        by_age[entry.serial] = entry.keyval.get();
    }
    std::vector<Ref<Keyval>> keyvals;
    keyvals.reserve(by_age.size());
    for (const auto& [serial, keyval] : by_age) {
        keyvals.emplace_back(keyval);
    }
    return keyvals;
}

Attributes::Entry* Attributes::find(const Keyval& keyval)
{
    const auto found = entries_.find(keyval.number());
    return found != entries_.end() ? &found->second : nullptr;
}

Attributes::Entry* Attributes::find(const Keyval& keyval, std::uint64_t serial)
{
    Entry* entry = find(keyval);
    return entry != nullptr && entry->serial == serial ? entry : nullptr;
}

void Attributes::put(Keyval& keyval, void* value)
{
    static std::uint64_t serial = 0;
    entries_[keyval.number()] = {&keyval, value, serial++};
}

} // namespace moor::mpi

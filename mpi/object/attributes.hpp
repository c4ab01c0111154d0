// The values that a program caches on a communicator, datatype or window, and their keys.
#pragma once

#include "engine/lock.hpp"
#include "mpi/object/failure.hpp"
#include "mpi/object/object.hpp"

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace moor::mpi {

// A keyval's number stays valid until the program has freed it and no attribute uses it.
class Keyval : public RefCounted {
public:
    template <class T>
    using CopyFunction = int(typename T::Handle, int, void*, void*, void*, int*);
    template <class T>
    using DeleteFunction = int(typename T::Handle, int, void*, void*);

    using Function = void();

    // Either function may be null.
    struct Callbacks {
        Function* copy;
        Function* destroy;
        void* extra_state;
    };

    // Returns the new keyval's number.
    template <class T>
    static int create(CopyFunction<T>* copy, DeleteFunction<T>* destroy, void* extra_state)
    {
        const Callbacks callbacks = {reinterpret_cast<Function*>(copy), reinterpret_cast<Function*>(destroy),
                                     extra_state};
        return (new Keyval(abi::key_of(T::null_handle), callbacks))->number_;
    }

    // Throws unless the program created that number, for objects of this type.
    template <class T>
    static Keyval& find(int number)
    {
        return find(number, abi::key_of(T::null_handle), T::noun);
    }

    // For objects of any type. Null unless the program created that number.
    static Keyval* find_any(int number);

    ~Keyval() override;

    int number() const { return number_; }
    void free();

    // This and the next run the program's callback, and throw if it fails.
    template <class T>
    std::optional<void*> copy(T& object, void* value) const
    {
        if (callbacks.copy == reinterpret_cast<Function*>(MPI_COMM_DUP_FN)) {
            return value;
        }
        void* copied = nullptr;
        int is_wanted = 0;
        if (callbacks.copy != nullptr) {
            const ScopedHandle<T> scoped(object);
            const auto function = reinterpret_cast<CopyFunction<T>*>(callbacks.copy);
            check("copy", engine::call_unlocked(function, scoped.handle(), number_, callbacks.extra_state,
                                                value, &copied, &is_wanted));
        }
        return is_wanted != 0 ? std::optional(copied) : std::nullopt;
    }

    template <class T>
    void destroy_value(T& object, void* value) const
    {
        if (callbacks.destroy != nullptr) {
            const ScopedHandle<T> scoped(object);
            const auto function = reinterpret_cast<DeleteFunction<T>*>(callbacks.destroy);
            check("delete",
                  engine::call_unlocked(function, scoped.handle(), number_, value, callbacks.extra_state));
        }
    }

    Callbacks callbacks;
    std::shared_ptr<void> owned_state; // state of the library's own wrappers round the program's callbacks

private:
    Keyval(abi::Key owner, const Callbacks& first_callbacks);
    static Keyval& find(int number, abi::Key owner, const char* noun);
    void check(const char* purpose, int code) const;

    abi::Key owner_; // the null handle of the type of object that it is for
    int number_;
    bool is_freed_ = false;
};

// The attributes of one object. The functions below run the callbacks, on any T that has a member
// `attributes`.
class Attributes {
public:
    struct Entry {
        Ref<Keyval> keyval;
        void* value;
        std::uint64_t serial;
        bool is_being_deleted = false; // its delete function is running
    };

    bool empty() const { return entries_.empty(); }
    std::optional<void*> get(const Keyval& keyval) const;
    std::vector<Ref<Keyval>> keyvals() const; // oldest first

    // Null if there is no such attribute. The second form matches one entry, and not a value that has
    // replaced it.
    Entry* find(const Keyval& keyval);
    Entry* find(const Keyval& keyval, std::uint64_t serial);

    void put(Keyval& keyval, void* value);
    void erase(const Keyval& keyval) { entries_.erase(keyval.number()); }

private:
    std::map<int, Entry> entries_;
};

// While a callback runs, the callback or another thread may set or delete attributes of the same object. So
// no function here keeps an entry across a callback, and each value still goes to the delete function exactly
// once.

// If the callback fails, the attribute stays.
template <class T>
void delete_attribute(T& object, const Ref<Keyval>& keyval)
{
    Attributes::Entry* entry = object.attributes.find(*keyval);
    if (entry == nullptr || std::exchange(entry->is_being_deleted, true)) {
        object.attributes.erase(*keyval);
        return;
    }
    const Ref<T> held(&object);
    const std::uint64_t serial = entry->serial;
    try {
        keyval->destroy_value(object, entry->value);
    } catch (...) {
        if (Attributes::Entry* kept = object.attributes.find(*keyval, serial)) {
            kept->is_being_deleted = false;
        }
        throw;
    }
    if (object.attributes.find(*keyval, serial) != nullptr) {
        object.attributes.erase(*keyval);
    }
}

// Returns nothing if the attribute is absent or is being deleted.
template <class T>
std::optional<void*> lasting_attribute(T& object, const Keyval& keyval)
{
    const Attributes::Entry* entry = object.attributes.find(keyval);
    return entry != nullptr && !entry->is_being_deleted ? std::optional(entry->value) : std::nullopt;
}

template <class T>
void set_attribute(T& object, const Ref<Keyval>& keyval, void* value)
{
    const Ref<T> held(&object);
    delete_attribute(object, keyval);
    const std::optional<void*> set_meanwhile = lasting_attribute(object, *keyval);
    object.attributes.put(*keyval, value);
    if (set_meanwhile) {
        keyval->destroy_value(object, *set_meanwhile);
    }
}

// Newest first, as the standard asks for MPI_COMM_SELF. Stops at the first callback that fails.
template <class T>
void delete_attributes(T& object)
{
    while (!object.attributes.empty()) {
        for (auto keyvals = object.attributes.keyvals(); !keyvals.empty(); keyvals.pop_back()) {
            delete_attribute(object, keyvals.back());
        }
    }
}

// If a callback fails, the copies made so far are deleted.
template <class T>
void copy_attributes(T& from, T& to)
{
    const Ref<T> held(&from);
    try {
        for (const Ref<Keyval>& keyval : from.attributes.keyvals()) {
            const auto value = lasting_attribute(from, *keyval);
            if (const auto copied = value ? keyval->copy(from, *value) : std::nullopt) {
                to.attributes.put(*keyval, *copied);
            }
        }
    } catch (const Failure&) {
        delete_attributes(to);
        throw;
    }
}

} // namespace moor::mpi

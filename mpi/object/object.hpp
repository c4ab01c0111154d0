// What communicators, groups, datatypes and the like have in common: a handle, and shared ownership.
#pragma once

#include "mpi/object/handle_table.hpp"
#include "util/ref.hpp"

namespace moor::mpi {

// An object lives while the program holds its handle or the library holds a Ref. It has the same handle
// all its life, but that handle is valid only while the program holds it.
class Object : public RefCounted {
public:
    ~Object() override
    {
        if (table_ != nullptr && !is_predefined()) {
            table_->remove(key_);
        }
    }

    bool is_predefined() const { return table_ != nullptr && !abi::is_created(key_); }
    abi::Key key() const { return key_; }
    bool is_last_copy() const { return copies_ - scoped_copies_ == 1; }

    // Gives the program one more copy of the handle, which it must free. Null gives the null handle.
    template <class T>
    friend typename T::Handle publish(T* object);

    // Takes one copy back, which may destroy the object, and gives the null handle.
    template <class T>
    friend typename T::Handle withdraw(T& object);

    // Gives the object one of the standard's handles. That keeps it alive until `undefine`, and neither
    // `publish` nor `withdraw` affects it.
    template <class T>
    friend void predefine(typename T::Handle handle, const Ref<T>& object);

    template <class T>
    friend void undefine(T& object);

private:
    template <class T>
    friend class ScopedHandle;

    HandleTable* table_ = nullptr;
    abi::Key key_ = 0;
    long copies_ = 0;
    long scoped_copies_ = 0; // how many of `copies_` are held by callbacks
};

template <class T>
typename T::Handle publish(T* object)
{
    if (object == nullptr) {
        return T::null_handle;
    }
    if (object->table_ == nullptr) {
        object->key_ = handles_of<T>.add(object);
        object->table_ = &handles_of<T>;
    }
    if (!object->is_predefined() && object->copies_++ == 0) {
        handles_of<T>.show(object->key_);
        object->retain();
    }
    return abi::handle_of<typename T::Handle>(object->key_);
}

template <class T>
typename T::Handle withdraw(T& object)
{
    if (!object.is_predefined() && --object.copies_ == 0) {
        handles_of<T>.hide(object.key_);
        object.release();
    }
    return T::null_handle;
}

template <class T>
void predefine(typename T::Handle handle, const Ref<T>& object)
{
    object->key_ = abi::key_of(handle);
    object->table_ = &handles_of<T>;
    object->retain();
    handles_of<T>.define(object->key_, object.get());
}

template <class T>
void undefine(T& object)
{
    handles_of<T>.define(object.key_, nullptr);
    object.release();
}

// Keeps an object's handle valid during a callback, even if the program has freed it or never had it.
template <class T>
class ScopedHandle {
public:
    explicit ScopedHandle(T& object) : object_(object), handle_(publish(&object)) { object.scoped_copies_++; }
    ScopedHandle(const ScopedHandle&) = delete;
    ScopedHandle& operator=(const ScopedHandle&) = delete;

    ~ScopedHandle()
    {
        object_.scoped_copies_--;
        withdraw(object_);
    }

    typename T::Handle handle() const { return handle_; }

private:
    T& object_;
    typename T::Handle handle_;
};

} // namespace moor::mpi

// Intrusive reference counting. The count is not atomic, because the library's lock guards it.
#pragma once

#include <utility>

namespace moor {

class RefCounted {
public:
    RefCounted() = default;
    RefCounted(const RefCounted&) = delete;
    RefCounted& operator=(const RefCounted&) = delete;
    virtual ~RefCounted() = default;

    void retain() const { references_++; }

    void release() const
    {
        if (--references_ == 0) [[unlikely]] {
            destroy();
        }
    }

private:
    [[gnu::noinline]] void destroy() const { delete this; }

    mutable long references_ = 0;
};

template <class T>
class Ref {
public:
    Ref() = default;
    Ref(const Ref& other) : Ref(other.object_) {}
    Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}

    template <class Derived>
    Ref(const Ref<Derived>& other) : Ref(other.get())
    {
    }

    Ref(T* object) : object_(object)
    {
        if (object_ != nullptr) {
            object_->retain();
        }
    }

    Ref& operator=(Ref other) noexcept
    {
        std::swap(object_, other.object_);
        return *this;
    }

    ~Ref()
    {
        if (object_ != nullptr) {
            object_->release();
        }
    }

    explicit operator bool() const { return object_ != nullptr; }
    T* get() const { return object_; }
    T* operator->() const { return object_; }
    T& operator*() const { return *object_; }

private:
    T* object_ = nullptr;
};

template <class T, class... Arguments>
Ref<T> make_ref(Arguments&&... arguments)
{
    return Ref<T>(new T(std::forward<Arguments>(arguments)...));
}

} // namespace moor

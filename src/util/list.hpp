// An intrusive doubly linked list, so that queueing never allocates.
#pragma once

namespace moor {

// An element derives from one Hook for each list that it can be in at the same time.
template <class Tag = void>
struct Hook {
    Hook* previous = nullptr;
    Hook* next = nullptr;

    bool is_linked() const { return next != nullptr; }

    void unlink()
    {
        previous->next = next;
        next->previous = previous;
        next = nullptr;
    }
};

// The list does not own its elements. It cannot be moved, because they point at it.
template <class T, class Tag = void>
class List {
public:
    List() { ends_.previous = ends_.next = &ends_; }
    List(const List&) = delete;
    List& operator=(const List&) = delete;

    bool empty() const { return ends_.next == &ends_; }

    // Both return null past the end.
    T* first() const { return element(ends_.next); }
    T* after(const T& item) const { return element(static_cast<const Hook<Tag>&>(item).next); }

    void push_back(T& item) { insert(item, *ends_.previous, ends_); }
    void push_front(T& item) { insert(item, ends_, *ends_.next); }

    T* pop_front()
    {
        T* item = first();
        if (item != nullptr) {
            remove(*item);
        }
        return item;
    }

    static bool holds(const T& item) { return static_cast<const Hook<Tag>&>(item).is_linked(); }
    static void remove(T& item) { static_cast<Hook<Tag>&>(item).unlink(); }

private:
    static void insert(Hook<Tag>& hook, Hook<Tag>& previous, Hook<Tag>& next)
    {
        hook.previous = &previous;
        hook.next = &next;
        previous.next = &hook;
        next.previous = &hook;
    }

    T* element(Hook<Tag>* hook) const { return hook == &ends_ ? nullptr : static_cast<T*>(hook); }

    Hook<Tag> ends_;
};

} // namespace moor

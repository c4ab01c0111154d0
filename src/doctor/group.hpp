// The group of doctor processes, one for each node, and its collective operations. The processes communicate
// as the ranks of a job do, if possible over another network than the one that they measure.
#pragma once

#include "plan/inventory.hpp"
#include "util/codec.hpp"

#include <functional>

namespace moor::runtime {
class Runtime;
}

namespace moor::doctor {

class NodeGroup {
public:
    // Joins the job, if there is one. Overwrites the MOOR_ settings so that the `preferred` interfaces come
    // first.
    explicit NodeGroup(const std::vector<std::string>& preferred);

    // Waits for all tasks.
    void leave();

    // Ends all tasks with status 2, which means that doctor could not do its work.
    [[noreturn]] static void abort(std::string_view message);

    std::string node_name() const;

    // Only the first task of each node is a member. The other tasks may only call leave().
    bool is_member() const { return self_.has_value(); }

    std::uint32_t self() const { return *self_; }
    std::uint32_t size() const { return ranks_.size(); }
    bool is_leader() const { return self() == 0; }

    // Returns every member's value on the leader, and an empty vector on the others.
    template <class Value>
    std::vector<Value> gather(const Value& own)
    {
        if (!is_leader()) {
            send(0, encode(own));
            return {};
        }
        std::vector<Value> all = {own};
        for (std::uint32_t node = 1; node < size(); node++) {
            all.push_back(decode<Value>(receive(node)));
        }
        return all;
    }

    // Returns this member's element of the leader's `each`. The other members' argument is ignored.
    template <class Value>
    Value scatter(const std::vector<Value>& each)
    {
        if (!is_leader()) {
            return decode<Value>(receive(0));
        }
        for (std::uint32_t node = 1; node < size(); node++) {
            send(node, encode(each.at(node)));
        }
        return each.at(0);
    }

    // Exchanges values with one other member. Both send first, so the value must be small enough for an eager
    // send. `while_waiting` is called repeatedly until the other's value arrives.
    template <class Value>
    Value exchange(std::uint32_t other, const Value& own, const std::function<void()>& while_waiting = {})
    {
        send(other, encode(own));
        return decode<Value>(receive(other, while_waiting));
    }

private:
    void send(std::uint32_t to, const Encoded& bytes);
    Encoded receive(std::uint32_t from, const std::function<void()>& while_waiting = {});

    runtime::Runtime& runtime_;
    std::vector<std::int32_t> ranks_; // by node
    std::optional<std::uint32_t> self_;
};

} // namespace moor::doctor

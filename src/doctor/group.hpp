// The doctors of one run, one on each node. They talk as the ranks of a job do, and if they can, over another
// network than the one that they examine.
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
    // Joins the job, if there is one. It changes the MOOR_ settings, to put the `preferred` interfaces first.
    explicit NodeGroup(const std::vector<std::string>& preferred);

    // Waits for all tasks.
    void leave();

    // Ends all tasks, with the status of a doctor that could not do its work.
    [[noreturn]] static void abort(std::string_view message);

    std::string node_name() const;

    // False for all but the first task of each node. The others only leave.
    bool takes_part() const { return self_.has_value(); }

    std::uint32_t self() const { return *self_; }
    std::uint32_t size() const { return ranks_.size(); }
    bool leads() const { return self() == 0; }

    // Gives the leader everyone's, and the others nothing.
    template <class Value>
    std::vector<Value> gather(const Value& own)
    {
        if (!leads()) {
            send(0, encode(own));
            return {};
        }
        std::vector<Value> all = {own};
        for (std::uint32_t node = 1; node < size(); node++) {
            all.push_back(decode<Value>(receive(node)));
        }
        return all;
    }

    // Gives each its own of the leader's.
    template <class Value>
    Value scatter(const std::vector<Value>& each)
    {
        if (!leads()) {
            return decode<Value>(receive(0));
        }
        for (std::uint32_t node = 1; node < size(); node++) {
            send(node, encode(each.at(node)));
        }
        return each.at(0);
    }

    // The value must be small enough to be sent at once. `meanwhile` is called while the other's is awaited.
    template <class Value>
    Value swap(std::uint32_t other, const Value& own, const std::function<void()>& meanwhile = {})
    {
        send(other, encode(own));
        return decode<Value>(receive(other, meanwhile));
    }

private:
    void send(std::uint32_t to, const Encoded& bytes);
    Encoded receive(std::uint32_t from, const std::function<void()>& meanwhile = {});

    runtime::Runtime& runtime_;
    std::vector<std::int32_t> ranks_; // by node
    std::optional<std::uint32_t> self_;
};

} // namespace moor::doctor

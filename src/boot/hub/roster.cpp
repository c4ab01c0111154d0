#include "boot/hub/roster.hpp"

#include "base/error.hpp"
#include "boot/socket.hpp"
#include "plan/names.hpp"

#include <set>

namespace moor::boot {

Roster::Roster(Loop& loop, const Invitation& invitation, Handlers handlers)
    : handlers_(std::move(handlers)), gate_(loop, invitation.secret, std::bind_front(&Roster::admit, this))
{
}

void Roster::broadcast(const Packet& packet)
{
    for (Node& node : nodes_) {
        if (node.line) {
            node.line->send(packet);
        }
    }
}

std::vector<Rank> Roster::missing_ranks() const
{
    std::vector<Rank> missing;
    for (Rank rank = 0; rank < std::ssize(homes_); rank++) {
        if (homes_[rank] == nullptr) {
            missing.push_back(rank);
        }
    }
    return missing;
}

std::string Roster::describe(const std::vector<Rank>& ranks) const
{
    std::set<std::string> names;
    for (const Rank rank : ranks) {
        if (const Node* home = homes_.at(rank)) {
            names.insert(home->hello.node_name);
        }
    }
    const std::string folded = plan::fold_names(std::vector(names.begin(), names.end()));
    return plan::name_ranks(ranks) + (names.empty() ? "" : " on " + folded);
}

const std::string& Roster::name_of(NodeId node) const
{
    return numbered_.at(plan::index_of(node))->hello.node_name;
}

void Roster::send(NodeId node, const Packet& packet)
{
    if (const auto& line = numbered_.at(plan::index_of(node))->line) {
        line->send(packet);
    }
}

void Roster::limit_silence(NodeId node, Duration limit)
{
    if (const auto& line = numbered_.at(plan::index_of(node))->line) {
        boot::limit_silence(line->descriptor(), limit);
    }
}

bool Roster::is_unreachable(NodeId node) const
{
    const auto& line = numbered_.at(plan::index_of(node))->line;
    return line && goes_unacknowledged(line->descriptor());
}

void Roster::abandon(NodeId node)
{
    if (std::exchange(numbered_.at(plan::index_of(node))->line, nullptr)) {
        connected_--;
        has_abandoned_any_ = true;
    }
}

void Roster::admit(Hello hello, std::unique_ptr<Line> line)
{
    if (homes_.empty()) {
        homes_.resize(hello.size);
    }
    for (const Rank rank : hello.ranks) {
        if (hello.size != std::ssize(homes_) || rank < 0 || rank >= hello.size) {
            fail("{} claims rank {} of {}, in a job of {} ranks", hello.node_name, rank, hello.size,
                 homes_.size());
        }
        if (homes_[rank] != nullptr) {
            return; // a second route, or an agent that was started anew: the loss of the first is what counts
        }
    }

    Node& node = nodes_.emplace_back(Node{std::move(hello), std::move(line)});
    for (const Rank rank : node.hello.ranks) {
        homes_[rank] = &node;
    }
    housed_ += node.hello.ranks.size();
    connected_++;
    node.line->hand_over({[this, &node](const Frame& frame) { handlers_.received(node, frame); },
                          [this, &node](const std::string&) {
                              node.line.reset();
                              connected_--;
                              handlers_.left(node);
                          }});
    node.line->send(Kind::admitted);
    if (housed_ == homes_.size() && !is_complete()) {
        number_nodes();
    }
    handlers_.arrived(node);
}

void Roster::number_nodes()
{
    std::vector<NodeId> nodes_by_rank;
    for (Node* home : homes_) {
        if (home->hello.ranks.front() == std::ssize(nodes_by_rank)) {
            home->id = static_cast<NodeId>(numbered_.size());
            numbered_.push_back(home);
        }
        nodes_by_rank.push_back(home->id);
    }
    placement_ = plan::Placement::of(nodes_by_rank);
}

} // namespace moor::boot

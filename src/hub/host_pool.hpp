// The hosts on which a job may spawn, how full they are, and where the children of one spawn go.
#pragma once

#include "rpc/spawn_messages.hpp"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace moor::hub {

class HostPool {
public:
    struct Host {
        std::string name;
        std::optional<NodeId> node = {}; // if the root job has an agent there
        int slots = 0;
        int load = 0;
        bool is_default = true; // false while only a spawn that names it may use it
    };

    using RanksByHost = std::map<std::size_t, std::vector<Rank>>; // by index in the pool

    struct Layout {
        RanksByHost ranks;
        std::vector<Rank> counts;       // for each program; only the key `soft` lowers them
        std::vector<std::size_t> added; // hosts that become default ones if the spawn succeeds
        Rank missing_slots = 0;         // the children that have no free slot, or are left out
    };

    // `launcher_hosts` includes hosts with no ranks. It may list a host many times.
    HostPool(std::vector<Host> with_ranks, const std::vector<rpc::HostSlots>& launcher_hosts);

    const Host& operator[](std::size_t index) const { return hosts_[index]; }

    // Places a spawn's children, without occupying their slots. The slots of `vacated` count as free. Throws
    // an Error if the info keys cannot be honoured.
    Layout lay_out(const rpc::spawn::SpawnJob& spawn, const RanksByHost& vacated = {});

    void occupy(const RanksByHost& ranks);
    void vacate(const RanksByHost& ranks);
    void make_default(const std::vector<std::size_t>& hosts);

    // From now on that node is reached like a host that never had an agent.
    void forget_agent(NodeId node);

private:
    class ProgramMapper;

    std::optional<std::size_t> find(const std::string& name) const;
    std::size_t resolve(const rpc::spawn::NamedHost& named, const std::string& root_node, bool may_be_new);
    std::vector<std::size_t> resolve(const std::vector<rpc::spawn::NamedHost>& list,
                                     const std::string& root_node, bool may_be_new);

    std::vector<Host> hosts_;
    std::map<std::string, std::size_t> positions_; // by name in lower case
};

} // namespace moor::hub

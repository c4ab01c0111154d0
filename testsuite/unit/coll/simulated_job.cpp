#include "testsuite/unit/coll/simulated_job.hpp"

#include "datatype/construct.hpp"

#include <algorithm>
#include <deque>
#include <numeric>

namespace moor::unit {
namespace {

constexpr std::uint64_t untouched = 0xa5a5a5a5a5a5a5a5;

std::vector<Rank> processes_of(const comm::Group& group)
{
    std::vector<Rank> processes(group.size());
    for (Rank rank = 0; rank < group.size(); rank++) {
        processes[rank] = static_cast<Rank>(group.peer(rank));
    }
    return processes;
}

} // namespace

TestBuffer::TestBuffer(const Values& values, bool has_gaps)
    : count_(std::ssize(values)), has_gaps_(has_gaps), memory_((count_ << int{has_gaps}) + 1, untouched)
{
    datatype::unpack(buffer(), 0, reinterpret_cast<const std::byte*>(values.data()), buffer().size);
}

const datatype::Layout& TestBuffer::layout(bool has_gaps)
{
    const datatype::Layout& plain = layout_of(datatype::Element::uint64);
    static const Ref<const datatype::Layout> spaced = datatype::resized(plain, 0, 2 * plain.size());
    return has_gaps ? *spaced : plain;
}

Values TestBuffer::values() const
{
    EXPECT(memory_.back() == untouched);
    if (!has_gaps_) {
        return slice(memory_, 0, count_);
    }
    Values values(count_);
    const std::uint64_t* pair = memory_.data();
    for (std::uint64_t *value = values.data(), *end = value + count_; value != end; value++, pair += 2) {
        *value = pair[0];
        EXPECT(pair[1] == untouched);
    }
    return values;
}

SimulatedJob::SimulatedJob(const Placement& placement, const Options& options)
    : cluster(placement,
              options.is_adverse ? NetworkModel::adverse(options.seed) : NetworkModel{.is_lockstep = true}),
      is_adverse_(options.is_adverse),
      random_(options.seed)
{
    const Rank split = options.first_group;
    const Ref<const comm::Group> first = make_ref<comm::Group>(PeerId(0), split);
    const Ref<const comm::Group> second = make_ref<comm::Group>(PeerId(split), size() - split);
    for (Rank process = 0; process < size(); process++) {
        const auto& own = process < split ? first : second;
        const auto& other = process < split ? second : first;
        comms.emplace_back(cluster[process], cluster[process].world_context(), own,
                           split != 0 ? other : Ref<const comm::Group>(), options.is_reproducible);
    }
}

std::vector<Rank> SimulatedJob::local(Rank process) const
{
    return processes_of(*comms[process].local_group());
}

std::vector<Rank> SimulatedJob::remote(Rank process) const
{
    return processes_of(*comms[process].remote_group());
}

std::optional<Rank> SimulatedJob::root_for(Rank process, Rank root) const
{
    const bool is_remote_root = comms[process].is_inter() && process == root;
    return is_remote_root ? coll::this_root : comms[process].remote_group()->rank_of(PeerId(root));
}

std::vector<bool> SimulatedJob::try_run(const Body& body)
{
    std::deque<coll::Exchange> exchanges;
    for (comm::Comm& comm : comms) {
        exchanges.emplace_back(comm, coll::Exchange::Mode::nonblocking);
    }
    std::vector<Rank> order(size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);

    std::vector<coll::Task> tasks;
    for (const Rank process : order) {
        tasks.push_back(body(process, exchanges[process]));
        for (Count steps = is_adverse_ ? pick(8) : 0; steps > 0; steps--) {
            cluster.step();
        }
    }
    cluster.run_until(
        [&] { return std::all_of(tasks.begin(), tasks.end(), std::mem_fn(&coll::Task::is_done)); });

    std::vector<bool> failures(size());
    for (Rank process = 0; process < size(); process++) {
        failures[process] = exchanges[process].has_failed();
        EXPECT(cluster[process].matcher().message_count() == 0);
    }
    return failures;
}

void SimulatedJob::run(const Body& body)
{
    EXPECT(try_run(body) == std::vector<bool>(size(), false));
}

Values SimulatedJob::random_values(Count count)
{
    Values values(count);
    std::uint64_t state = random_();
    for (std::uint64_t *value = values.data(), *end = value + count; value != end; value++) {
        *value = state = state * 6364136223846793005 + 1442695040888963407;
    }
    return values;
}

Placement in_blocks(Rank ranks, Rank per_node)
{
    Placement placement(ranks);
    for (Rank rank = 0; rank < ranks; rank++) {
        placement[rank] = rank / per_node;
    }
    return placement;
}

void for_many_jobs(const std::function<void(SimulatedJob&, Count count)>& check)
{
    const std::vector<Placement> placements = {
        {0},
        {0, 0},
        {0, 1},
        {0, 0, 0},
        {0, 1, 0},
        {0, 0, 0, 0, 0},
        {0, 1, 1, 1, 2},
        in_blocks(8, 8),
        in_blocks(8, 7),
        {2, 0, 1, 0, 0, 2, 1, 0},
        in_blocks(11, 1),
        in_blocks(13, 5),
        {0, 1, 2, 3, 0, 1, 2, 0, 1, 0, 4, 4},
    };
    unsigned seed = 0;
    for (const Placement& placement : placements) {
        const auto size = static_cast<Rank>(placement.size());
        for (const bool has_two_groups : {false, true}) {
            seed++;
            const Rank split = size > 8 ? 2 : static_cast<Rank>(seed % size);
            const Rank first_group = has_two_groups ? std::clamp(split, std::min(1, size - 1), size - 1) : 0;
            SimulatedJob adverse(placement, {seed, true, first_group, seed % 5 == 0});
            for (const Count count : {0, 1, 3, 40, 700}) {
                check(adverse, count);
            }
            SimulatedJob lockstep(placement, {seed, false, first_group, false});
            for (const Count count :
                 {Count{4096}, 4097 + lockstep.pick(8000), Count{size <= 5 ? 70'001 : 9}}) {
                check(lockstep, count);
            }
        }
    }
}

} // namespace moor::unit

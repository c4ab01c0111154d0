// Groups: asking about them, and making new ones from old.
#include "mpi/generated/group.hpp"

namespace moor::mpi {
namespace {

Ref<Group> group_of(const Ref<comm::Group>& members, const Group& origin)
{
    return members->size() == 0 ? find<Group>(MPI_GROUP_EMPTY)
                                : make_ref<Group>(members, origin.session.get());
}

// Appends the members of `from` that are in `other`, or else those that are not.
void append_members(comm::Group& to, const comm::Group& from, const comm::Group& other, bool are_shared)
{
    for (Rank rank = 0; rank < from.size(); rank++) {
        if (other.rank_of(from.peer(rank)).has_value() == are_shared) {
            to.append(from.peer(rank));
        }
    }
}

void check_group_rank(const Group& group, const char* array, int index, Count rank)
{
    if (rank < 0 || rank >= group.members->size()) {
        reject(MPI_ERR_RANK, "{}[{}] names rank {}, but the group has {} member(s)", array, index, rank,
               group.members->size());
    }
}

// Distinct ranks of a group, in the order in which the program named them.
class RankSelection {
public:
    RankSelection(const Group& group, int n, const Array<const int>& ranks) : RankSelection(group)
    {
        if (n > group.members->size()) {
            reject(MPI_ERR_ARG, "n is {}, but the group has {} member(s)", n, group.members->size());
        }
        int index = 0;
        for (const int rank : ranks.first(n)) {
            add(ranks.name(), index++, rank);
        }
    }

    RankSelection(const Group& group, int n, const Array<int[3]>& ranges) : RankSelection(group)
    {
        int index = 0;
        for (const auto [first, last, stride] : ranges.first(n)) {
            if (stride == 0 || (stride > 0 ? first > last : first < last)) {
                reject(MPI_ERR_ARG, "ranges[{}] has a stride of {}, which does not lead from {} to {}", index,
                       stride, first, last);
            }
            for (Count rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
                add(ranges.name(), index, rank);
            }
            index++;
        }
    }

    Ref<Group> included() const { return group_of(members_, group_); }

    Ref<Group> excluded() const
    {
        const auto others = make_ref<comm::Group>();
        for (Rank rank = 0; rank < group_.members->size(); rank++) {
            if (!is_selected_[rank]) {
                others->append(group_.members->peer(rank));
            }
        }
        return group_of(others, group_);
    }

private:
    explicit RankSelection(const Group& group) : group_(group), is_selected_(group.members->size()) {}

    void add(const char* array, int index, Count rank)
    {
        check_group_rank(group_, array, index, rank);
        if (is_selected_[rank]) {
            reject(MPI_ERR_RANK, "{}[{}] names rank {} for the second time", array, index, rank);
        }
        is_selected_[rank] = true;
        members_->append(group_.members->peer(static_cast<Rank>(rank)));
    }

    const Group& group_;
    std::vector<bool> is_selected_;
    Ref<comm::Group> members_ = make_ref<comm::Group>();
};

} // namespace

void call::group_size(Group& group, int& size)
{
    size = group.members->size();
}

void call::group_rank(Group& group, int& rank)
{
    rank = group.members->rank_of(current_engine().self()).value_or(MPI_UNDEFINED);
}

void call::group_translate_ranks(Group& group1, int n, Array<const int> ranks1, Group& group2,
                                 Array<int> ranks2)
{
    const std::span from = ranks1.first(n);
    const std::span to = ranks2.first(n);
    for (int index = 0; index < n; index++) {
        if (from[index] == MPI_PROC_NULL) {
            to[index] = MPI_PROC_NULL;
            continue;
        }
        check_group_rank(group1, ranks1.name(), index, from[index]);
        to[index] = group2.members->rank_of(group1.members->peer(from[index])).value_or(MPI_UNDEFINED);
    }
}

void call::group_compare(Group& group1, Group& group2, int& result)
{
    result = compare_groups(*group1.members, *group2.members);
}

void call::group_union(Group& group1, Group& group2, Ref<Group>& newgroup)
{
    const auto members = make_ref<comm::Group>();
    append_members(*members, *group1.members, comm::Group(), false);
    append_members(*members, *group2.members, *group1.members, false);
    newgroup = group_of(members, group1.members->size() != 0 ? group1 : group2);
}

void call::group_intersection(Group& group1, Group& group2, Ref<Group>& newgroup)
{
    const auto members = make_ref<comm::Group>();
    append_members(*members, *group1.members, *group2.members, true);
    newgroup = group_of(members, group1);
}

void call::group_difference(Group& group1, Group& group2, Ref<Group>& newgroup)
{
    const auto members = make_ref<comm::Group>();
    append_members(*members, *group1.members, *group2.members, false);
    newgroup = group_of(members, group1);
}

void call::group_incl(Group& group, int n, Array<const int> ranks, Ref<Group>& newgroup)
{
    newgroup = RankSelection(group, n, ranks).included();
}

void call::group_excl(Group& group, int n, Array<const int> ranks, Ref<Group>& newgroup)
{
    newgroup = RankSelection(group, n, ranks).excluded();
}

void call::group_range_incl(Group& group, int n, Array<int[3]> ranges, Ref<Group>& newgroup)
{
    newgroup = RankSelection(group, n, ranges).included();
}

void call::group_range_excl(Group& group, int n, Array<int[3]> ranges, Ref<Group>& newgroup)
{
    newgroup = RankSelection(group, n, ranges).excluded();
}

// Constructors give MPI_GROUP_EMPTY for an empty result, so freeing that one is no error.
void call::group_free(Group&) {}

} // namespace moor::mpi

// A group as the program sees it.
#pragma once

#include "comm/group.hpp"
#include "mpi/object/session.hpp"

namespace moor::mpi {

class Group : public Object {
public:
    using Handle = MPI_Group;
    static constexpr Handle null_handle = MPI_GROUP_NULL;
    static constexpr int error_class = MPI_ERR_GROUP;
    static constexpr const char* noun = "group";

    static void define_predefined()
    {
        predefine(MPI_GROUP_EMPTY, make_ref<Group>(make_ref<comm::Group>(), nullptr));
    }

    Group(Ref<const comm::Group> processes, Session* origin) : members(std::move(processes)), session(origin)
    {
    }

    const Ref<const comm::Group> members;
    const Ref<Session> session; // that it derives from; null for MPI_Init
};

// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int compare_groups(const comm::Group& first, const comm::Group& second);

} // namespace moor::mpi

! A module for module_host.c, which passes every sentinel in the binding that -DHEADER, -DOLDER or -DMODERN
! selects. It runs on one rank. Those that MPI could write to are marked first, and must stay so.
#ifdef MODERN
#define HANDLE(kind) type(kind)
#define SOURCE_OF(status) status%MPI_SOURCE
#define FIRST_SOURCE_OF(statuses) statuses(1)%MPI_SOURCE
#else
#define HANDLE(kind) integer
#define SOURCE_OF(status) status(MPI_SOURCE)
#define FIRST_SOURCE_OF(statuses) statuses(MPI_SOURCE, 1)
#endif

subroutine use_sentinels() bind(C)
#ifdef MODERN
    use mpi_f08
#elif defined(OLDER)
    use mpi
#endif
    use, intrinsic :: iso_c_binding, only: c_ptr
    implicit none
#ifdef HEADER
    include 'mpif.h'
#endif
    integer, parameter :: mark = -77
    integer :: ierror

    call buffers_and_statuses()
    call weights()
    call spawning()
#ifndef MPICH_4
    call automatic_buffer()
#endif

contains

    subroutine buffers_and_statuses()
        integer :: value, received
        integer(MPI_ADDRESS_KIND) :: address(1)
        HANDLE(MPI_Datatype) :: absolute
        HANDLE(MPI_Request) :: requests(1)

        value = 5
        call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
        call check(value == 5, 'MPI_IN_PLACE')

        SOURCE_OF(MPI_STATUS_IGNORE) = mark
        FIRST_SOURCE_OF(MPI_STATUSES_IGNORE) = mark
        call MPI_Get_address(value, address(1), ierror)
        call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, ierror)
        call MPI_Type_commit(absolute, ierror)
        call MPI_F_sync_reg(value)
        call MPI_Isend(MPI_BOTTOM, 1, absolute, 0, 0, MPI_COMM_WORLD, requests(1), ierror)
        call MPI_Recv(received, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
        call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, ierror)
        call MPI_Type_free(absolute, ierror)
        call check(received == 5, 'MPI_BOTTOM')
        call check(SOURCE_OF(MPI_STATUS_IGNORE) == mark, 'MPI_STATUS_IGNORE')
        call check(FIRST_SOURCE_OF(MPI_STATUSES_IGNORE) == mark, 'MPI_STATUSES_IGNORE')
    end subroutine

    ! MPI_WEIGHTS_EMPTY differs from an ordinary array only in that it is refused for an edge.
    subroutine weights()
        HANDLE(MPI_Comm) :: graph
        integer :: sources, destinations
        logical :: is_weighted

        call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [0], MPI_UNWEIGHTED, 1, [0], MPI_UNWEIGHTED, &
                                            MPI_INFO_NULL, .false., graph, ierror)
        call MPI_Dist_graph_neighbors_count(graph, sources, destinations, is_weighted, ierror)
        call MPI_Comm_free(graph, ierror)
        call check(.not. is_weighted, 'MPI_UNWEIGHTED')

        call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, ierror)
        call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [0], MPI_WEIGHTS_EMPTY, 1, [0], MPI_WEIGHTS_EMPTY, &
                                            MPI_INFO_NULL, .false., graph, ierror)
        call check(ierror /= MPI_SUCCESS, 'MPI_WEIGHTS_EMPTY')
        call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL, ierror)
    end subroutine

    subroutine spawning()
        character(len=1000) :: host(1)
        HANDLE(MPI_Comm) :: child

        call get_environment_variable('MODULE_HOST', host(1))
        MPI_ERRCODES_IGNORE(1) = mark
        call MPI_Comm_spawn(host(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, child, &
                            MPI_ERRCODES_IGNORE, ierror)
        call check(arguments_of(child) == 0, 'MPI_ARGV_NULL')
        call MPI_Comm_spawn_multiple(1, host, MPI_ARGVS_NULL, [1], [MPI_INFO_NULL], 0, MPI_COMM_WORLD, child, &
                                     MPI_ERRCODES_IGNORE, ierror)
        call check(arguments_of(child) == 0, 'MPI_ARGVS_NULL')
        call check(MPI_ERRCODES_IGNORE(1) == mark, 'MPI_ERRCODES_IGNORE')
    end subroutine

    integer function arguments_of(child)
        HANDLE(MPI_Comm), intent(inout) :: child
        integer :: words

        call MPI_Recv(words, 1, MPI_INTEGER, 0, 0, child, MPI_STATUS_IGNORE, ierror)
        call MPI_Comm_disconnect(child, ierror)
        arguments_of = words - 1
    end function

#ifndef MPICH_4
    subroutine automatic_buffer()
        type(c_ptr) :: address
        integer :: value, size

        call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, ierror)
        call MPI_Bsend(mark, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, ierror)
        call MPI_Recv(value, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
        call MPI_Buffer_detach(address, size, ierror)
        call check(value == mark, 'MPI_BUFFER_AUTOMATIC')
    end subroutine
#endif

end subroutine

! Makes calls through each binding, for profiler.c to count.
program profiled
    use mpi_f08
    implicit none
    integer, asynchronous :: values(4)
    type(MPI_Request) :: request

    values = 0
    call MPI_Init()
    call MPI_Barrier(MPI_COMM_WORLD)
    call PMPI_Barrier(MPI_COMM_WORLD)
    call MPI_Isend(values(::2), 2, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call older_calls()
    call MPI_Finalize()
end program

subroutine older_calls()
    use mpi
    implicit none
    integer :: request, ierror

    call MPI_Barrier(MPI_COMM_WORLD, ierror)
    call MPI_Isend(ierror, 0, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD, request, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
end subroutine

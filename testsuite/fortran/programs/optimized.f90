! Like many old programs, this does not tell the compiler that a buffer changes during MPI_Wait.
program optimized
    use mpi
    implicit none
    integer :: value, before, request, ierror

    call MPI_Init(ierror)
    value = 0
    call MPI_Irecv(value, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, ierror)
    before = value
    call MPI_Send(7, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    call check(value - before == 7, 'the buffer is read again after the wait')
    call finish()
end program

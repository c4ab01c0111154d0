! Gives the program that it is linked into its own copies of two sentinels.

subroutine own_older()
    use mpi
    implicit none
    integer :: value, ierror

    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
end subroutine

subroutine own_modern()
    use mpi_f08
    implicit none
    integer :: value

    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
end subroutine

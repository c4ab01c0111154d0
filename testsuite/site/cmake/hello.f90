program hello
    use mpi_f08
    implicit none
    character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
    integer :: rank, ranks, length

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    call MPI_Get_library_version(version, length)
    print '(i0, " of ", i0, ": ", a)', rank, ranks, version(:8)
    call MPI_Finalize()
end program

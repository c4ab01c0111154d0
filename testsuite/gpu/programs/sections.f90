! Array sections in device memory, as a datatype describes them and as a copy stands in for them.
program sections
    use, intrinsic :: iso_c_binding
    use mpi_f08
    implicit none

    interface
        integer(c_int) function cuInit(flags) bind(c, name="cuInit")
            import
            integer(c_int), value :: flags
        end function
        integer(c_int) function cuRetain(context, device) bind(c, name="cuDevicePrimaryCtxRetain")
            import
            type(c_ptr) :: context
            integer(c_int), value :: device
        end function
        integer(c_int) function cuSetCurrent(context) bind(c, name="cuCtxSetCurrent")
            import
            type(c_ptr), value :: context
        end function
        integer(c_int) function cuMemAlloc(address, bytes) bind(c, name="cuMemAlloc_v2")
            import
            type(c_ptr) :: address
            integer(c_size_t), value :: bytes
        end function
    end interface

    integer, parameter :: columns = 9000
    integer, pointer, asynchronous :: on_device(:, :)
    integer :: on_host(4, columns), rank, column
    type(c_ptr) :: context, address
    type(MPI_Request) :: request

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    if (cuInit(0) /= 0) error stop "cuInit"
    if (cuRetain(context, 0) /= 0) error stop "cuDevicePrimaryCtxRetain"
    if (cuSetCurrent(context) /= 0) error stop "cuCtxSetCurrent"
    if (cuMemAlloc(address, c_sizeof(on_host)) /= 0) error stop "cuMemAlloc"
    call c_f_pointer(address, on_device, [4, columns])

    on_host = -1
    on_host(1, :) = [(column + rank, column = 1, columns)]
    call MPI_Sendrecv(on_host, size(on_host), MPI_INTEGER, 0, 0, on_device, size(on_host), MPI_INTEGER, 0, 0, &
                      MPI_COMM_SELF, MPI_STATUS_IGNORE)

    call MPI_Sendrecv(on_device(1, :), columns, MPI_INTEGER, 1 - rank, 0, on_device(2, :), columns, MPI_INTEGER, &
                      1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Allreduce(on_device(1, :), on_device(3, :), columns, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call MPI_Iallreduce(on_device(1, :), on_device(4, columns:1:-1), columns, MPI_INTEGER, MPI_MAX, &
                        MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)

    call MPI_Sendrecv(on_device, size(on_host), MPI_INTEGER, 0, 0, on_host, size(on_host), MPI_INTEGER, 0, 0, &
                      MPI_COMM_SELF, MPI_STATUS_IGNORE)
    do column = 1, columns
        if (any(on_host(:, column) /= [column + rank, column + 1 - rank, 2 * column + 1, columns + 2 - column])) &
            error stop "wrong data"
    end do
    if (rank == 0) print "(a)", "passed"
    call MPI_Finalize()
end program

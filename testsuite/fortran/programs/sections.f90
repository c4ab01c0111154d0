! Array sections in mpi_f08, on two ranks. Fortran's own assignment gives the expected values.
program sections
    use mpi_f08
    use, intrinsic :: iso_c_binding, only: c_int
    implicit none
    type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
    integer :: rank, peer, i
    integer(8) :: seed = 1

    interface
        subroutine c_wait(request) bind(C)
            import
            integer(c_int) :: request
        end subroutine
    end interface

    call MPI_Init()
    call MPI_Comm_rank(world, rank)
    peer = 1 - rank
    do i = 1, 300
        call random_exchange(blocking=mod(i, 3) == 0)
    end do
    call items_across_gaps()
    call collectives()
    call persistent_requests()
    call one_sided()
    call finish()

contains

    ! The same on both ranks.
    integer function up_to(most)
        integer, intent(in) :: most

        seed = mod(seed * 48271, 2147483647_8)
        up_to = int(mod(seed, int(most, 8))) + 1
    end function

    ! Any strides, forwards or backwards, and a count that may end anywhere.
    subroutine random_exchange(blocking)
        logical, intent(in) :: blocking
        integer, target, asynchronous :: sent(5, 4, 6), received(5, 4, 6), expected(5, 4, 6)
        integer, pointer, asynchronous :: from(:, :, :), to(:, :, :), model(:, :, :)
        integer, allocatable :: theirs(:), flat(:)
        integer :: first(3), last(3), step(3), count, j
        type(MPI_Request) :: requests(2)
        type(MPI_Status) :: status

        do j = 1, 3
            step(j) = up_to(3)
            first(j) = up_to(2)
            last(j) = size(sent, j)
            if (up_to(4) == 1) then
                step(j) = -step(j)
                last(j) = first(j)
                first(j) = size(sent, j)
            end if
        end do
        sent = reshape([(j + 1000 * rank, j = 1, size(sent))], shape(sent))
        received = -1
        expected = -1
        from => sent(first(1):last(1):step(1), first(2):last(2):step(2), first(3):last(3):step(3))
        to => received(first(1):last(1):step(1), first(2):last(2):step(2), first(3):last(3):step(3))
        model => expected(first(1):last(1):step(1), first(2):last(2):step(2), first(3):last(3):step(3))
        count = up_to(size(from) + 1) - 1
        theirs = pack(from, .true.) + 1000 * (peer - rank)
        flat = [theirs(:count), (-1, j = count + 1, size(from))]
        model = reshape(flat, shape(model))

        if (blocking) then
            call MPI_Sendrecv(from, count, MPI_INTEGER, peer, 0, to, size(to), MPI_INTEGER, peer, 0, world, status)
        else
            call MPI_Irecv(to, count, MPI_INTEGER, peer, 0, world, requests(1))
            call MPI_Isend(from, count, MPI_INTEGER, peer, 0, world, requests(2))
            call MPI_Wait(requests(1), status)
            call c_wait(requests(2)%MPI_VAL)
        end if
        call MPI_Get_count(status, MPI_INTEGER, j)
        call check(all(received == expected) .and. j == count, 'a section moves as if it were contiguous')
    end subroutine

    subroutine items_across_gaps()
        integer, asynchronous :: sent(8), received(8)
        type(MPI_Datatype) :: ends
        type(MPI_Request) :: send, receive
        logical :: done

        call MPI_Type_vector(2, 1, 3, MPI_INTEGER, ends)
        call MPI_Type_commit(ends)
        sent = [1, 2, 3, 4, 5, 6, 7, 8]
        received = 0
        call MPI_Irecv(received(2::2), 1, ends, peer, 0, world, receive)
        call MPI_Barrier(world)
        call MPI_Issend(sent(::2), 1, ends, peer, 0, world, send)
        call MPI_Request_free(send)
        done = .false.
        do while (.not. done)
            call MPI_Test(receive, done, MPI_STATUS_IGNORE)
        end do
        call check(all(received == [0, 1, 0, 0, 0, 0, 0, 7]), 'a datatype applies to the elements side by side')
    end subroutine

    subroutine collectives()
        integer, asynchronous :: table(3, 4)
        type(MPI_Request) :: requests(2)

        table = 0
        table(1, :) = [1, 2, 3, 4] * (rank + 1)
        call MPI_Iallreduce(table(1, :), table(2, 4:1:-1), 4, MPI_INTEGER, MPI_SUM, world, requests(1))
        call MPI_Iallgatherv(table(1, :2), 2, MPI_INTEGER, table(3, :), [2, 2], [2, 0], MPI_INTEGER, world, &
                             requests(2))
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
        call check(all(table(2, :) == [12, 9, 6, 3]), 'a nonblocking reduction between two layouts')
        call check(all(table(3, :) == [2, 4, 1, 2]), 'displacements count the elements of a section')
        call MPI_Allreduce(MPI_IN_PLACE, table(1, :), 4, MPI_INTEGER, MPI_MAX, world)
        call check(all(table(1, :) == [2, 4, 6, 8]), 'a reduction in place')
    end subroutine

    subroutine persistent_requests()
        integer, asynchronous :: table(2, 3)
        type(MPI_Request) :: request
        integer :: round

        call MPI_Allreduce_init(table(1, :), table(2, :), 3, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, request)
        do round = 1, 3
            table(1, :) = [1, 2, 3] * round
            call MPI_Start(request)
            call MPI_Wait(request, MPI_STATUS_IGNORE)
            call check(all(table(2, :) == [2, 4, 6] * round), 'each start reads the section again')
        end do
        table = 0
        call MPI_Wait(request, MPI_STATUS_IGNORE)
        call MPI_Request_free(request)
        call check(all(table == 0), 'an inactive request writes nothing')
    end subroutine

    subroutine one_sided()
        integer(MPI_ADDRESS_KIND), parameter :: start = 0, bytes = 12
        integer, asynchronous :: exposed(3), table(2, 3)
        type(MPI_Win) :: win
        character(len=MPI_MAX_ERROR_STRING) :: text
        integer :: code, class, length

        exposed = 100
        table(1, :) = [1, 2, 3]
        call MPI_Win_create(exposed, bytes, 4, MPI_INFO_NULL, world, win)
        call MPI_Win_fence(0, win)
        call MPI_Accumulate(table(1, :), 3, MPI_INTEGER, peer, start, 3, MPI_INTEGER, MPI_SUM, win)
        call MPI_Win_fence(0, win)
        call MPI_Get(table(2, 3:1:-1), 3, MPI_INTEGER, peer, start, 3, MPI_INTEGER, win)
        call MPI_Win_fence(0, win)
        call check(all(table(2, :) == [103, 102, 101]), 'one-sided calls take sections')

        call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN)
        call MPI_Put(table(1, :), 1, MPI_2INTEGER, peer, start, 1, MPI_2INTEGER, win, code)
        call MPI_Error_class(code, class)
        call check(class == MPI_ERR_BUFFER, 'a put cannot keep a copy')
        call MPI_Error_string(code, text, length)
        call check(index(text, 'gaps that MPI_Put cannot') > 0, 'the refusal names its call')
        call MPI_Win_free(win)

        call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
        call MPI_Win_create(table(1, :), bytes, 4, MPI_INFO_NULL, world, win, code)
        call MPI_Error_class(code, class)
        call check(class == MPI_ERR_BUFFER, 'a window cannot have gaps')
    end subroutine

end program

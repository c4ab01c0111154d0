! Sections of mpi_f08 whose elements lie inside larger ones, and copies of sections in requests that C tends.
program components
    use mpi_f08
    use, intrinsic :: iso_c_binding, only: c_int
    implicit none
    type :: point
        real(8) :: x = -1
        integer :: label = -1
        complex(8) :: wave = -1
    end type
    type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
    integer :: rank, peer

    abstract interface
        subroutine c_call(request) bind(C)
            import
            integer(c_int) :: request
        end subroutine
    end interface
    procedure(c_call), bind(C) :: c_start, c_wait, c_cancel, c_request_free

    call MPI_Init()
    call MPI_Comm_rank(world, rank)
    peer = 1 - rank
    call messages()
    call parts_of_intrinsic_types()
    call one_sided()
    call collectives_in_c()
    call receives_in_c()
    call split_collective()
    call finish()

contains

    ! A point is no whole number of waves long.
    subroutine messages()
        type(point), target, asynchronous :: sent(3), received(3)
        integer, pointer, asynchronous :: labels(:)
        type(MPI_Request) :: requests(6)
        type :: padded
            complex(8) :: wave = -1
            real(8) :: x = -1
        end type
        type(padded), asynchronous :: waves(3)

        sent = [point(1, 2, 3), point(4, 5, 6), point(7, 8, 9)]
        labels => received%label
        call MPI_Irecv(received(:)%x, 3, MPI_REAL8, peer, 0, world, requests(1))
        call MPI_Irecv(labels(::2), 2, MPI_INTEGER, peer, 1, world, requests(2))
        call MPI_Irecv(waves%wave, 3, MPI_COMPLEX16, peer, 2, world, requests(3))
        call MPI_Send_init(sent%x, 3, MPI_REAL8, peer, 0, world, requests(4))
        call MPI_Barrier(world)
        sent%x = sent%x * 10
        call MPI_Start(requests(4))
        call MPI_Isend(sent%label, 2, MPI_INTEGER, peer, 1, world, requests(5))
        call MPI_Isend(sent%wave, 3, MPI_COMPLEX16, peer, 2, world, requests(6))
        call MPI_Waitall(6, requests, MPI_STATUSES_IGNORE)
        call MPI_Request_free(requests(4))
        call check(all(received%x == [10, 40, 70]), 'a component is read and written where it lies')
        call check(all(received%label == [2, -1, 5]) .and. all(received%wave == -1), 'so is a pointer to one')
        call check(all(waves%wave == [3, 6, 9]) .and. all(waves%x == -1), 'a stride need not be whole elements')
    end subroutine

    subroutine parts_of_intrinsic_types()
        character(len=5), asynchronous :: words(2)
        logical, asynchronous :: flags(3)
        type(MPI_Request) :: requests(2)

        words = '.....'
        flags = .false.
        call MPI_Irecv(words(:)(2:3), 4, MPI_CHARACTER, peer, 0, world, requests(1))
        call MPI_Irecv(flags(2:), 1, MPI_LOGICAL, peer, 1, world, requests(2))
        call MPI_Barrier(world)
        call MPI_Send('abcd', 4, MPI_CHARACTER, peer, 0, world)
        call MPI_Send(.true., 1, MPI_LOGICAL, peer, 1, world)
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
        call check(all(words == ['.ab..', '.cd..']), 'substrings of an array are received in place')
        call check(all(flags .eqv. [.false., .true., .false.]), 'a contiguous section is received in place')
    end subroutine

    subroutine one_sided()
        integer(MPI_ADDRESS_KIND), parameter :: start = 0, bytes = 8
        integer(MPI_ADDRESS_KIND) :: whole, first
        integer, asynchronous :: exposed(2)
        type(point), asynchronous :: points(2)
        type(MPI_Win) :: win

        exposed = [1, 2] + 10 * rank
        call MPI_Win_create(exposed, bytes, 4, MPI_INFO_NULL, world, win)
        call MPI_Win_fence(0, win)
        call MPI_Get(points%label, 2, MPI_INTEGER, peer, start, 2, MPI_INTEGER, win)
        call MPI_Win_fence(0, win)
        call MPI_Win_free(win)
        call check(all(points%label == [1, 2] + 10 * peer), 'a get fills a component')
        call MPI_Get_address(points%label, whole)
        call MPI_Get_address(points(1)%label, first)
        call check(whole == first, 'a component has the address of its first element')
    end subroutine

    subroutine collectives_in_c()
        type(point), asynchronous :: points(2)
        integer, asynchronous :: table(2, 2)
        type(MPI_Request) :: request
        integer :: round

        points%label = [1, 2]
        call MPI_Iallreduce(MPI_IN_PLACE, points%label, 2, MPI_INTEGER, MPI_SUM, world, request)
        call c_wait(request%MPI_VAL)
        call check(all(points%label == [2, 4]), 'a copy goes back when C completes its request')

        call MPI_Allreduce_init(table(1, :), table(2, :), 2, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, request)
        do round = 1, 2
            table(1, :) = [1, 2] * round
            call c_start(request%MPI_VAL)
            call c_wait(request%MPI_VAL)
            call check(all(table(2, :) == [2, 4] * round), 'a copy is made anew when C starts its request')
        end do
        table = 0
        call c_request_free(request%MPI_VAL)
        call check(all(table == 0), 'freeing an inactive request writes nothing')
    end subroutine

    ! A pair straddles a gap, so these sections are copied.
    subroutine receives_in_c()
        integer, asynchronous :: table(4, 2)
        type(MPI_Request) :: requests(4)
        integer :: row

        table = 0
        call MPI_Irecv(table(1, :), 1, MPI_2INTEGER, peer, 1, world, requests(1))
        call MPI_Irecv(table(2, :), 1, MPI_2INTEGER, peer, 2, world, requests(2))
        call MPI_Recv_init(table(3, :), 1, MPI_2INTEGER, peer, 3, world, requests(3))
        call MPI_Irecv(table(4, :), 1, MPI_2INTEGER, peer, 4, world, requests(4))
        call c_request_free(requests(2)%MPI_VAL)
        call MPI_Start(requests(3))
        call MPI_Request_free(requests(3))
        call c_cancel(requests(4)%MPI_VAL)
        call c_wait(requests(4)%MPI_VAL)
        call MPI_Barrier(world)
        do row = 3, 1, -1
            call MPI_Send([row, -row], 1, MPI_2INTEGER, peer, row, world)
        end do
        call c_wait(requests(1)%MPI_VAL)
        call check(all(table(1, :) == [1, -1]), 'a copied receive is completed from C')
        call check(all(table(2:3, 1) == [2, 3]) .and. all(table(2:3, 2) == [-2, -3]), 'a freed one still delivers')
        call check(all(table(4, :) == 0), 'a cancelled one leaves the section as it was')
    end subroutine

    subroutine split_collective()
        character(len=1000) :: path
        integer(MPI_OFFSET_KIND) :: offset
        integer, asynchronous :: table(2, 2)
        type(MPI_File) :: file

        call get_command_argument(1, path)
        call MPI_File_open(world, path, MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
        table = reshape([1, 0, 2, 0], shape(table))
        offset = 8 * rank
        call MPI_File_write_at_all_begin(file, offset, table(1, :), 1, MPI_2INTEGER)
        call MPI_File_write_at_all_end(file, table(1, :), MPI_STATUS_IGNORE)
        call MPI_File_read_at_all_begin(file, offset, table(2, :), 1, MPI_2INTEGER)
        call MPI_File_read_at_all_end(file, table(2, :), MPI_STATUS_IGNORE)
        call MPI_File_close(file)
        call check(all(table(2, :) == [1, 2]), 'a split collective takes a section that has to be copied')
    end subroutine

end program

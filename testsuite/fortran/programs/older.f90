! `use mpi`, on two ranks: what differs between Fortran's arguments and C's.
program older
    use mpi
    use, intrinsic :: iso_c_binding
    implicit none
    integer, parameter :: aint = MPI_ADDRESS_KIND
    integer :: rank, ierror

    interface
        subroutine c_set_attribute(comm, keyval, address) bind(C)
            import
            integer(c_int) :: comm, keyval
            integer(c_intptr_t) :: address
        end subroutine
        subroutine c_read_attribute(comm, keyval, size, value) bind(C)
            import
            integer(c_int) :: comm, keyval, size
            integer(c_intptr_t) :: value
        end subroutine
        subroutine c_create_keyval(keyval) bind(C)
            import
            integer(c_int) :: keyval
        end subroutine
        integer(c_int) function c_knows_ignored(status, statuses) bind(C)
            import
            integer(c_int) :: status(*), statuses(*)
        end function
    end interface

    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call strings()
    call topologies()
    call indices()
    call special_addresses()
    call attributes()
    call windows()
    call finish()

contains

    subroutine strings()
        character(len=MPI_MAX_OBJECT_NAME) :: name
        character(len=8) :: value
        integer :: info, length
        logical :: found

        name = repeat('x', len(name))
        call MPI_Comm_set_name(MPI_COMM_WORLD, ' a b   ', ierror)
        call MPI_Comm_get_name(MPI_COMM_WORLD, name, length, ierror)
        call check(name == ' a b' .and. length == 4, 'a name loses only its trailing blanks')

        call MPI_Info_create(info, ierror)
        call MPI_Info_set(info, '  key ', ' abcdef  ', ierror)
        value = 'before'
        length = 0
        call MPI_Info_get_string(info, 'key', length, value, found, ierror)
        call check(found .and. length == 6 .and. value == 'before', 'no room asks for the length alone')
        length = 3
        call MPI_Info_get_string(info, 'key', length, value, found, ierror)
        call check(length == 6 .and. value == 'abc', 'a value is cut to its room, and padded')
        call MPI_Info_get_string(info, 'other', length, value, found, ierror)
        call check(.not. found .and. length == 6 .and. value == 'abc', 'a missing key changes nothing')
        call MPI_Info_free(info, ierror)
    end subroutine

    subroutine topologies()
        integer :: comm, dims(2), coords(2), sources, destinations
        logical :: periods(2), weighted

        call MPI_Cart_create(MPI_COMM_WORLD, 2, [2, 1], [.false., .true.], .false., comm, ierror)
        call MPI_Cart_get(comm, 2, dims, periods, coords, ierror)
        call check(all(periods .eqv. [.false., .true.]) .and. coords(1) == rank, 'arrays of logicals')

        call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [1 - rank], MPI_UNWEIGHTED, 1, [1 - rank], &
                                            MPI_UNWEIGHTED, MPI_INFO_NULL, .false., comm, ierror)
        call MPI_Dist_graph_neighbors_count(comm, sources, destinations, weighted, ierror)
        call check(.not. weighted .and. sources == 1, 'MPI_UNWEIGHTED')
    end subroutine

    subroutine indices()
        integer :: requests(3), done(3), index, count, statuses(MPI_STATUS_SIZE, 3)
        logical :: flag

        requests = MPI_REQUEST_NULL
        call MPI_Ibarrier(MPI_COMM_WORLD, requests(1), ierror)
        call MPI_Waitany(3, requests, index, MPI_STATUS_IGNORE, ierror)
        call check(index == 1, 'an index starts at 1')
        call MPI_Testany(3, requests, index, flag, MPI_STATUS_IGNORE, ierror)
        call check(flag .and. index == MPI_UNDEFINED, 'no index stays undefined')

        call MPI_Irecv(index, 1, MPI_INTEGER, 1 - rank, 9, MPI_COMM_WORLD, requests(3), ierror)
        call MPI_Send(rank, 1, MPI_INTEGER, 1 - rank, 9, MPI_COMM_WORLD, ierror)
        done = -5
        call MPI_Waitsome(3, requests, count, done, statuses, ierror)
        call check(count == 1 .and. all(done == [3, -5, -5]), 'only the indices that were given change')
        call check(statuses(MPI_TAG, 1) == 9, 'an array of statuses')
    end subroutine

    subroutine special_addresses()
        integer, volatile :: value
        integer :: absolute, size
        integer(aint) :: address(1)
        character :: room(1000), small(8)

        value = rank + 10
        call MPI_Get_address(value, address(1), ierror)
        call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, ierror)
        call MPI_Type_commit(absolute, ierror)
        call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, ierror)
        call check(value == 11, 'MPI_BOTTOM')

        call check(c_knows_ignored(MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE) == 1, 'MPI_F_STATUS_IGNORE')
        call check(all(MPI_STATUS_IGNORE == 0), 'an ignored status is never written')

        small = 'x'
        call MPI_Buffer_attach(room, 1000, ierror)
        call MPI_Buffer_detach(small, size, ierror)
        call check(size == 1000 .and. all(small == 'x'), 'detaching writes no address')
        call MPI_Sizeof(address, size, ierror)
        call check(size == 8, 'MPI_Sizeof')
    end subroutine

    subroutine attributes()
        integer(aint), parameter :: large = 2_aint**40 + 1
        integer(aint) :: value, address
        integer :: keys(2), comm, copy, i
        logical :: found

        call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierror)
        call check(found .and. value >= 32767 .and. value <= huge(1), 'a predefined attribute is a value')

        call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, keys(1), 0_aint, ierror)
        call c_create_keyval(keys(2))
        do i = 1, 2
            call MPI_Comm_dup(MPI_COMM_SELF, comm, ierror)
            call MPI_Comm_set_attr(comm, keys(i), large, ierror)
            call MPI_Comm_dup(comm, copy, ierror)
            call MPI_Comm_free(comm, ierror)
            call MPI_Comm_get_attr(copy, keys(i), value, found, ierror)
            call check(found .and. value == large, 'a copy outlives its original')
            call c_read_attribute(copy, keys(i), 8, value)
            call check(value == large, 'C gets a pointer to what Fortran set')

            call c_set_attribute(copy, keys(i), address)
            call MPI_Comm_dup(copy, comm, ierror)
            call MPI_Comm_get_attr(comm, keys(i), value, found, ierror)
            call check(value == address, 'Fortran gets the address that C set')
            call c_read_attribute(comm, keys(i), 4, value)
            call check(value == 17, 'and C gets its pointer back')
        end do
    end subroutine

    subroutine windows()
        integer(aint) :: base, value
        integer :: win
        logical :: found

        call MPI_Win_allocate(24_aint, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, ierror)
        call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, ierror)
        call check(value == base, 'MPI_WIN_BASE')
        call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, ierror)
        call check(value == 24, 'MPI_WIN_SIZE')
        call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, found, ierror)
        call check(value == 4, 'MPI_WIN_DISP_UNIT')
        call MPI_Win_free(win, ierror)
    end subroutine

end program

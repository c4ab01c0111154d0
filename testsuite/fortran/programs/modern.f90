! `use mpi_f08`, on two ranks: its types, its callbacks and its large counts.
module callbacks
    use mpi_f08
    use, intrinsic :: iso_c_binding
    implicit none
    integer, parameter :: aint = MPI_ADDRESS_KIND
    integer :: last_error = 0
    integer(aint) :: deleted = 0

    interface
        integer(c_int) function c_knows_ignored_f08(status, statuses) bind(C)
            import
            type(MPI_Status) :: status, statuses(*)
        end function
    end interface

contains

    subroutine append_digit(invec, inoutvec, len, datatype)
        type(c_ptr), value :: invec, inoutvec
        integer :: len
        type(MPI_Datatype) :: datatype
        integer, pointer :: left(:), right(:)

        call check(datatype == MPI_INTEGER, 'an operator gets its datatype')
        call c_f_pointer(invec, left, [len])
        call c_f_pointer(inoutvec, right, [len])
        right = 10 * left + right
    end subroutine

    subroutine note_error(comm, code)
        type(MPI_Comm) :: comm
        integer :: code

        call check(comm == MPI_COMM_WORLD, 'a handler gets its communicator')
        last_error = code
    end subroutine

    subroutine note_deletion(datatype, keyval, value, extra_state, ierror)
        type(MPI_Datatype) :: datatype
        integer :: keyval, ierror
        integer(aint) :: value, extra_state

        deleted = deleted + value * extra_state
        ierror = MPI_SUCCESS
    end subroutine

    subroutine query(extra_state, status, ierror)
        integer(aint) :: extra_state
        type(MPI_Status) :: status
        integer :: ierror

        status%MPI_TAG = int(extra_state)
        call MPI_Status_set_cancelled(status, .false.)
        call MPI_Status_set_elements(status, MPI_INTEGER, 3, ierror)
    end subroutine

    subroutine release(extra_state, ierror)
        integer(aint) :: extra_state
        integer :: ierror

        extra_state = -extra_state
        ierror = MPI_SUCCESS
    end subroutine

    subroutine cancel(extra_state, complete, ierror)
        integer(aint) :: extra_state
        logical :: complete
        integer :: ierror

        if (.not. complete) extra_state = extra_state + 1
        ierror = MPI_SUCCESS
    end subroutine

end module

program modern
    use callbacks
    implicit none
    integer :: rank

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call operators()
    call errors()
    call attributes()
    call generalized_requests()
    call large_counts()
    call addresses()
    call finish()

contains

    subroutine operators()
        type(MPI_Op) :: op
        integer :: digits(2)

        digits = [1, 3] + rank
        call MPI_Op_create(append_digit, .false., op)
        call MPI_Allreduce(MPI_IN_PLACE, digits, 2, MPI_INTEGER, op, MPI_COMM_WORLD)
        call check(all(digits == [12, 34]), 'an operator that does not commute')
        call check(op /= MPI_OP_NULL, 'handles differ')
        call MPI_Op_free(op)
        call check(op == MPI_OP_NULL, 'handles are equal')
    end subroutine

    subroutine errors()
        type(MPI_Errhandler) :: handler
        integer :: code, class

        call MPI_Comm_create_errhandler(note_error, handler)
        call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler)
        call MPI_Send(rank, 1, MPI_INTEGER, dest=2, tag=0, comm=MPI_COMM_WORLD, ierror=code)
        call MPI_Error_class(code, class)
        call check(class == MPI_ERR_RANK .and. last_error == code, 'an error reaches the handler and ierror')
        call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL)
    end subroutine

    subroutine attributes()
        type(MPI_Datatype) :: first, second
        integer :: key

        call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, note_deletion, key, 100_aint)
        call MPI_Type_dup(MPI_REAL, first)
        call MPI_Type_set_attr(first, key, 7_aint)
        call MPI_Type_dup(first, second)
        call MPI_Type_free(first)
        call MPI_Type_free(second)
        call check(deleted == 1400, 'both copies of an attribute are deleted')
    end subroutine

    subroutine generalized_requests()
        integer(aint), volatile :: state
        type(MPI_Request) :: request
        type(MPI_Status) :: status
        integer :: count, fields(MPI_STATUS_SIZE)

        state = 4
        call MPI_Grequest_start(query, release, cancel, state, request)
        call MPI_Cancel(request)
        call MPI_Grequest_complete(request)
        call MPI_Wait(request, status)
        call MPI_Get_count(status, MPI_INTEGER, count)
        call check(status%MPI_TAG == 5 .and. count == 3 .and. state == -5, 'all three callbacks run')
        call MPI_Status_f082f(status, fields)
        call check(fields(MPI_TAG) == 5, 'a status becomes an array')
    end subroutine

    subroutine large_counts()
        integer(MPI_COUNT_KIND), parameter :: many = 2_MPI_COUNT_KIND**32
        integer(MPI_COUNT_KIND) :: size
        type(MPI_Datatype) :: huge_type
        integer :: values(2)

        call MPI_Type_contiguous(many, MPI_INTEGER, huge_type)
        call MPI_Type_size(huge_type, size)
        call check(size == 4 * many, 'a size past 32 bits')
        values = rank
        call MPI_Bcast(values, 2_MPI_COUNT_KIND, MPI_INTEGER, 1, MPI_COMM_WORLD)
        call check(all(values == 1), 'a buffer with a large count')
    end subroutine

    subroutine addresses()
        character, target :: room(1000)
        real, pointer :: memory(:)
        type(c_ptr) :: base
        integer(aint) :: first, third
        integer :: size

        call MPI_Buffer_attach(room, 1000)
        call MPI_Buffer_detach(base, size)
        call MPI_Get_address(room, first)
        call check(transfer(base, first) == first, 'detaching gives the address')

        call MPI_Alloc_mem(12_aint, MPI_INFO_NULL, base)
        call c_f_pointer(base, memory, [3])
        call MPI_Get_address(memory, first)
        call MPI_Get_address(memory(3), third)
        call check(MPI_Aint_diff(third, first) == 8, 'the address of an element')
        call MPI_F_sync_reg(memory)
        call MPI_Sizeof(memory, size)
        call check(size == 4, 'MPI_Sizeof')
        call MPI_Free_mem(memory)
        call check(c_knows_ignored_f08(MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE) == 1, 'MPI_F08_STATUS_IGNORE')
    end subroutine

end program

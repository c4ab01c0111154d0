! Files, on two ranks, through each binding in turn. The first argument names a file that does not exist.
module representation
    use mpi_f08
    use, intrinsic :: iso_c_binding
    implicit none
    integer, parameter :: aint = MPI_ADDRESS_KIND, offset = MPI_OFFSET_KIND
    type(MPI_File) :: blamed
    integer :: last_error = MPI_SUCCESS

contains

    ! In the file an integer is larger by the extra state.
    subroutine encode(userbuf, datatype, count, filebuf, position, extra_state, ierror)
        type(c_ptr), value :: userbuf, filebuf
        type(MPI_Datatype) :: datatype
        integer :: count, ierror
        integer(offset) :: position
        integer(aint) :: extra_state
        integer, pointer :: memory(:), file(:)

        call c_f_pointer(userbuf, memory, [position + count])
        call c_f_pointer(filebuf, file, [count])
        file = memory(position + 1:) + int(extra_state)
        ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
    end subroutine

    subroutine measure(datatype, extent, extra_state, ierror)
        type(MPI_Datatype) :: datatype
        integer(aint) :: extent, extra_state
        integer :: ierror

        extent = 4
        ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. extra_state == 100)
    end subroutine

    subroutine note_error(file, code)
        type(MPI_File) :: file
        integer :: code

        blamed = file
        call MPI_Error_class(code, last_error)
    end subroutine

end module

program files
    use representation
    implicit none
    character(len=4096) :: path
    type(MPI_File) :: file
    integer :: rank

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call get_command_argument(1, path)
    call write_through_header(path, rank)

    call MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
    call read_through_module(file%MPI_VAL)
    call sections()
    call conversion()
    call errors()
    call MPI_File_close(file)
    call check(file == MPI_FILE_NULL, 'closing gives the null handle')
    call finish()

contains

    subroutine sections()
        integer, asynchronous :: table(3, 4)
        type(MPI_Request) :: request
        type(MPI_Status) :: status
        integer :: count

        table = 0
        call MPI_File_iread_at(file, 0_offset, table(1, :), 4, MPI_INTEGER, request)
        call MPI_Wait(request, status)
        call MPI_Get_count(status, MPI_INTEGER, count)
        call check(count == 4 .and. all(table(1, :) == [1, 2, 11, 12]), 'a nonblocking read into a section')

        call MPI_File_read_at_all_begin(file, 1_offset, table(2, 4:1:-1), 3, MPI_INTEGER)
        call MPI_File_read_at_all_end(file, table(2, 4:1:-1), MPI_STATUS_IGNORE)
        call check(all(table(2, :) == [0, 12, 11, 2]) .and. all(table(3, :) == 0), 'a split read into a section')
    end subroutine

    subroutine conversion()
        integer :: values(2)

        call MPI_Register_datarep('shifted  ', MPI_CONVERSION_FN_NULL, encode, measure, 100_aint)
        call MPI_File_set_view(file, 16_offset + 8 * rank, MPI_INTEGER, MPI_INTEGER, 'shifted', MPI_INFO_NULL)
        call MPI_File_write(file, [5, rank], 2, MPI_INTEGER, MPI_STATUS_IGNORE)
        call MPI_File_read_at(file, 0_offset, values, 2, MPI_INTEGER, MPI_STATUS_IGNORE)
        call check(all(values == [105, 100 + rank]), 'only writing converts')
    end subroutine

    subroutine errors()
        type(MPI_Errhandler) :: handler
        type(MPI_File) :: missing

        call MPI_File_create_errhandler(note_error, handler)
        call MPI_File_set_errhandler(file, handler)
        call MPI_File_call_errhandler(file, MPI_ERR_IO)
        call check(blamed == file .and. last_error == MPI_ERR_IO, 'a handler gets its file')

        call MPI_File_set_errhandler(MPI_FILE_NULL, handler)
        call MPI_File_open(MPI_COMM_SELF, trim(path) // '.missing', MPI_MODE_RDONLY, MPI_INFO_NULL, missing)
        call check(blamed == MPI_FILE_NULL .and. missing == MPI_FILE_NULL .and. last_error == MPI_ERR_NO_SUCH_FILE, &
                   'a file that does not open is the null one')
    end subroutine

end program

subroutine write_through_header(path, rank)
    implicit none
    include 'mpif.h'
    character(len=*), intent(in) :: path
    integer, intent(in) :: rank
    integer :: file, ierror

    call MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_WRONLY + MPI_MODE_CREATE, MPI_INFO_NULL, file, ierror)
    call MPI_File_write_ordered(file, [1, 2] + 10 * rank, 2, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    call check(ierror == MPI_SUCCESS, 'an ordered write')
    call MPI_File_close(file, ierror)
end subroutine

! Leaves the file with a view of integers.
subroutine read_through_module(file)
    use mpi
    implicit none
    integer, intent(in) :: file
    character(len=MPI_MAX_DATAREP_STRING) :: datarep
    integer(MPI_OFFSET_KIND) :: place
    integer :: etype, filetype, value, ierror
    logical :: is_atomic

    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'native  ', MPI_INFO_NULL, ierror)
    call MPI_File_get_view(file, place, etype, filetype, datarep, ierror)
    call check(place == 0 .and. etype == MPI_INTEGER .and. datarep == 'native', 'a view')
    call MPI_File_read_at_all(file, 2_MPI_OFFSET_KIND, value, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    call check(value == 11, 'a handle is the same in each binding')
    call MPI_File_get_byte_offset(file, 2_MPI_OFFSET_KIND**32, place, ierror)
    call check(place == 2_MPI_OFFSET_KIND**34, 'an offset past 32 bits')
    call MPI_File_set_atomicity(file, .true., ierror)
    call MPI_File_get_atomicity(file, is_atomic, ierror)
    call check(is_atomic, 'atomicity is a logical')
end subroutine

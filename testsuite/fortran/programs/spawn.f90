! Spawns itself with arrays of arguments. Each child sends back those that it got.
program spawn
    use mpi
    implicit none
    character(len=4096) :: commands(2)
    character(len=6) :: lists(2, 3)
    character(len=20) :: got, word
    integer :: parent, children, codes(2), i, ierror

    call MPI_Init(ierror)
    call MPI_Comm_get_parent(parent, ierror)
    if (parent /= MPI_COMM_NULL) then
        got = ''
        do i = 1, command_argument_count()
            call get_command_argument(i, word)
            got = trim(got) // '<' // trim(word) // '>'
        end do
        call MPI_Send(got, len(got), MPI_CHARACTER, 0, 0, parent, ierror)
        call MPI_Finalize(ierror)
        stop
    end if

    call get_command_argument(0, commands(1))
    commands(2) = ' ' // trim(commands(1))
    lists(1, :) = [' a b  ', 'c     ', '      ']
    lists(2, :) = ['longer', '      ', 'unread']
    codes = -1
    call MPI_Comm_spawn_multiple(2, commands, lists, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, MPI_COMM_SELF, &
                                 children, codes, ierror)
    call check(all(codes == MPI_SUCCESS), 'each child has a code')
    call expect(0, '<a b><c>')
    call expect(1, '<longer>')

    call MPI_Comm_spawn(commands(2), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, children, &
                        MPI_ERRCODES_IGNORE, ierror)
    call expect(0, '')
    call finish()

contains

    subroutine expect(child, arguments)
        integer, intent(in) :: child
        character(len=*), intent(in) :: arguments

        call MPI_Recv(got, len(got), MPI_CHARACTER, child, 0, children, MPI_STATUS_IGNORE, ierror)
        call check(got == arguments, 'a child gets "' // arguments // '", not "' // got // '"')
    end subroutine

end program

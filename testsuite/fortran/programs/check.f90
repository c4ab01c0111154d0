! What every test program is linked with.

subroutine check(holds, what)
    implicit none
    logical, intent(in) :: holds
    character(len=*), intent(in) :: what

    if (.not. holds) then
        print '(2a)', 'untrue: ', what
        error stop 1
    end if
end subroutine

! In free form, which mpif.h must suit as well as fixed form.
subroutine finish()
    implicit none
    include 'mpif.h'
    character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
    integer :: length, ierror

    call MPI_Get_library_version(version, length, ierror)
    call MPI_Finalize(ierror)
    print '(2a)', 'passed on ', version(1:8)
end subroutine

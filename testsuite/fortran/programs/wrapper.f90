! A tool in Fortran, which wraps one call of mpi_f08 under the standard's name for it.
subroutine MPI_Irecv_f08ts(buf, count, datatype, source, tag, comm, request, ierror)
    use mpi_f08, only: MPI_Comm, MPI_Datatype, MPI_Request, PMPI_Irecv
    implicit none
    type(*), dimension(..), asynchronous :: buf
    integer, intent(in) :: count, source, tag
    type(MPI_Datatype), intent(in) :: datatype
    type(MPI_Comm), intent(in) :: comm
    type(MPI_Request), intent(out) :: request
    integer, optional, intent(out) :: ierror

    print '(a)', 'wrapped'
    call PMPI_Irecv(buf, count, datatype, source, tag, comm, request, ierror)
end subroutine

! A program in the style of MPI-1: fixed form, mpif.h, and addresses and
! attributes in plain integers.
      program header
      implicit none
      include 'mpif.h'
      external add_extra
      integer ierr, rank, key, comm, val, type, extent, first, second
      integer lengths(2), places(2), types(2), data(4)
      integer status(MPI_STATUS_SIZE)
      double precision began, sum
      logical found

      call MPI_INIT(ierr)
      began = MPI_WTIME()
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, ierr)

      sum = rank + 1.5d0
      call MPI_ALLREDUCE(MPI_IN_PLACE, sum, 1, MPI_DOUBLE_PRECISION,
     &     MPI_SUM, MPI_COMM_WORLD, ierr)
      call check(nint(sum) .eq. 4, 'a sum in place')

      call MPI_ADDRESS(data(1), first, ierr)
      call MPI_ADDRESS(data(4), second, ierr)
      call check(second - first .eq. 12, 'addresses differ by bytes')
      lengths = 1
      places = (/ 0, 12 /)
      types = MPI_INTEGER
      call MPI_TYPE_STRUCT(2, lengths, places, types, type, ierr)
      call MPI_TYPE_COMMIT(type, ierr)
      call MPI_TYPE_EXTENT(type, extent, ierr)
      call check(extent .eq. 16, 'the extent of a struct')
      data = rank
      call MPI_SENDRECV_REPLACE(data, 1, type, 1 - rank, 7, 1 - rank,
     &     MPI_ANY_TAG, MPI_COMM_WORLD, status, ierr)
      call check(all(data .eq. (/ 1 - rank, rank, rank, 1 - rank /)),
     &     'a struct moves its own parts')
      call check(status(MPI_SOURCE) .eq. 1 - rank .and.
     &     status(MPI_TAG) .eq. 7, 'the fields of a status')

      call MPI_ATTR_GET(MPI_COMM_WORLD, MPI_IO, val, found, ierr)
      call check(found .and. val .eq. MPI_ANY_SOURCE, 'MPI_IO')
      call MPI_KEYVAL_CREATE(add_extra, MPI_NULL_DELETE_FN, key, -3,
     &     ierr)
      call MPI_ATTR_PUT(MPI_COMM_WORLD, key, -40, ierr)
      call MPI_COMM_DUP(MPI_COMM_WORLD, comm, ierr)
      call MPI_ATTR_GET(comm, key, val, found, ierr)
      call check(found .and. val .eq. -43, 'a copied attribute')

      call check(MPI_WTIME() .ge. began .and. MPI_WTICK() .gt. 0,
     &     'the clock')
      call finish()
      end

      subroutine add_extra(comm, key, extra, old, new, flag, ierr)
      implicit none
      integer comm, key, extra, old, new, ierr
      logical flag
      new = old + extra
      flag = .true.
      ierr = 0
      end

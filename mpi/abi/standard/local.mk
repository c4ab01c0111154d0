# libmpi_abi: the same sources and entry points as libmpi, compiled for the binary interface of MPI 5.0.
if STANDARD_ABI
lib_LTLIBRARIES += mpi/libmpi_abi.la
nodist_mpi_libmpi_abi_la_SOURCES = $(MPI_ENTRY_POINTS)
mpi_libmpi_abi_la_SOURCES = $(MPI_SOURCES) mpi/abi/standard/encoding.hpp
mpi_libmpi_abi_la_CPPFLAGS = $(AM_CPPFLAGS) -DMOOR_STANDARD_ABI
mpi_libmpi_abi_la_LIBADD = $(mpi_libmpi_la_LIBADD)
mpi_libmpi_abi_la_LDFLAGS = $(MPI_LDFLAGS) -version-info 1 \
	-Wl,--version-script=$(srcdir)/mpi/abi/standard/exports.map
EXTRA_mpi_libmpi_abi_la_DEPENDENCIES = mpi/abi/standard/exports.map
$(mpi_libmpi_abi_la_OBJECTS): | mpi/generated/stamp

abiincludedir = $(includedir)/mpi_abi
nodist_abiinclude_HEADERS = mpi/generated/standard/include/mpi.h
abiinclude_HEADERS = mpi/abi/mpi-ext.h

src/cmd/mpicc_abi: src/cmd/wrapper.in Makefile
	$(AM_V_GEN)$(call MPI_WRAPPER,C,CC,cc,$(CC),-lmpi_abi,/mpi_abi)
src/cmd/mpicxx_abi: src/cmd/wrapper.in Makefile
	$(AM_V_GEN)$(call MPI_WRAPPER,C++,CXX,cxx,$(CXX),-lmpi_abi,/mpi_abi)
bin_SCRIPTS += src/cmd/mpicc_abi src/cmd/mpicxx_abi
CLEANFILES += src/cmd/mpicc_abi src/cmd/mpicxx_abi
endif

EXTRA_DIST += mpi/abi/standard/exports.map

FORTRAN_GENERATOR = \
	mpi/api/fortran_arguments.py \
	mpi/api/fortran_compilers.py \
	mpi/api/fortran_constants.py \
	mpi/api/fortran_interfaces.py \
	mpi/api/fortran_library.py \
	mpi/api/generate_fortran.py
EXTRA_DIST += $(FORTRAN_GENERATOR) mpi/fortran/exports.map testsuite/fortran

if FORTRAN
FORTRAN_FOLDER = mpi/generated/fortran
FORTRAN_GENERATED = $(addprefix $(FORTRAN_FOLDER)/,entry_points.cpp mpif.h base.f90 mpi.f90 mpi_f08.f90)

mpi/generated/fortran/stamp: $(FORTRAN_GENERATOR) $(MPI_GENERATOR) $(MPI_TABLES) Makefile
	$(AM_V_GEN)$(PYTHON) -B $(srcdir)/mpi/api/generate_fortran.py --output=$(@D) \
		--compiler=$(FC_FAMILY) --version="$$($(FC) -dumpversion)" $(MPI_TABLES)
	@touch $@
$(FORTRAN_GENERATED): mpi/generated/fortran/stamp
	@:

# The compilers leave a module file alone if it would not change, so the objects stand for them.
$(FORTRAN_FOLDER)/%.o: $(FORTRAN_FOLDER)/%.f90
	$(AM_V_GEN)$(FC) -fPIC $(FORTRAN_LONG_LINES) -J$(@D) $(FCFLAGS) -c $< -o $@
mpi/generated/fortran/mpi.o mpi/generated/fortran/mpi_f08.o: mpi/generated/fortran/base.o
$(FORTRAN_FOLDER)/%.mod: $(FORTRAN_FOLDER)/%.o
	@:
nodist_include_HEADERS += \
	mpi/generated/fortran/mpi.mod \
	mpi/generated/fortran/mpi_f08.mod \
	mpi/generated/fortran/mpif.h

if FLANG
# A module file of flang's only names the modules that it uses, where gfortran's holds a copy of them.
nodist_include_HEADERS += $(FORTRAN_BASE_MODULES)
FORTRAN_BASE_MODULES = \
	mpi/generated/fortran/mpi_f08_compile_constants.mod \
	mpi/generated/fortran/mpi_f08_link_constants.mod \
	mpi/generated/fortran/mpi_f08_types.mod
$(FORTRAN_BASE_MODULES): mpi/generated/fortran/base.o
	@:
else
FORTRAN_LONG_LINES = -ffree-line-length-none
endif

lib_LTLIBRARIES += mpi/libmpifort.la
nodist_mpi_libmpifort_la_SOURCES = mpi/generated/fortran/entry_points.cpp
mpi_libmpifort_la_SOURCES = \
	mpi/fortran/arguments.cpp \
	mpi/fortran/arguments.hpp \
	mpi/fortran/attributes.cpp \
	mpi/fortran/attributes.hpp \
	mpi/fortran/c_descriptor.cpp \
	mpi/fortran/c_descriptor.hpp \
	mpi/fortran/callbacks.cpp \
	mpi/fortran/callbacks.hpp \
	mpi/fortran/predefined.cpp \
	mpi/fortran/sections.cpp \
	mpi/fortran/sections.hpp \
	mpi/fortran/sentinels.cpp \
	mpi/fortran/sentinels.hpp \
	mpi/fortran/shape.cpp \
	mpi/fortran/shape.hpp \
	mpi/fortran/text.cpp \
	mpi/fortran/text.hpp

# Flags of its own keep the rest of Moor's headers out. No exception passes through Fortran.
mpi_libmpifort_la_CPPFLAGS = -I$(srcdir) -Impi/generated/include
mpi_libmpifort_la_CXXFLAGS = $(WARNING_FLAGS) $(SANITIZER_FLAGS) -pthread -fvisibility=hidden -fno-exceptions
$(mpi_libmpifort_la_OBJECTS): | mpi/generated/stamp mpi/generated/fortran/stamp

# libtool is not told of libmpi, or it would link again at each install and fix the run path to the prefix.
mpi_libmpifort_la_LDFLAGS = $(AM_LDFLAGS) -version-info 12 $(if $(SANITIZER_FLAGS),,$(MPI_NO_UNDEFINED)) \
	-Wl,-z,nodelete -Wl,--version-script=$(srcdir)/mpi/fortran/exports.map -Wl,-rpath,'$$ORIGIN' \
	-Wl,mpi/generated/fortran/base.o -Wl,--no-as-needed,mpi/.libs/libmpi.so,--as-needed
EXTRA_mpi_libmpifort_la_DEPENDENCIES = mpi/fortran/exports.map mpi/generated/fortran/base.o mpi/libmpi.la

src/cmd/mpifort: src/cmd/wrapper.in Makefile
	$(AM_V_GEN)$(call MPI_WRAPPER,Fortran,FC,fc,$(FC) $(FC_LENIENCE),-lmpifort -lmpi)
bin_SCRIPTS += src/cmd/mpifort

FORTRAN_NAMES = mpif77 mpif90 mpif95
INSTALL_HOOKS += install-fortran-names
UNINSTALL_HOOKS += uninstall-fortran-names
install-fortran-names:
	$(MKDIR_P) "$(DESTDIR)$(bindir)" "$(DESTDIR)$(libdir)"
	for name in $(FORTRAN_NAMES); do ln -sf mpifort "$(DESTDIR)$(bindir)/$$name" || exit; done
	ln -sf libmpifort.so.12 "$(DESTDIR)$(libdir)/libmpichfort.so.12"
uninstall-fortran-names:
	rm -f $(addprefix "$(DESTDIR)$(bindir)"/,$(FORTRAN_NAMES)) "$(DESTDIR)$(libdir)/libmpichfort.so.12"

CLEANFILES += src/cmd/mpifort $(FORTRAN_GENERATED) $(addprefix $(FORTRAN_FOLDER)/,stamp *.mod *.o)
SUITES += testsuite/fortran.suite
endif

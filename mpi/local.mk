# One line for each chapter: mpi/generated/NAME.cpp is made from the table mpi/api/functions/NAME.api.
MPI_ENTRY_POINTS = \
	mpi/generated/abi.cpp \
	mpi/generated/attribute.cpp \
	mpi/generated/collective.cpp \
	mpi/generated/communicator.cpp \
	mpi/generated/datatype.cpp \
	mpi/generated/dynamic.cpp \
	mpi/generated/environment.cpp \
	mpi/generated/errors.cpp \
	mpi/generated/extensions.cpp \
	mpi/generated/file.cpp \
	mpi/generated/group.cpp \
	mpi/generated/info.cpp \
	mpi/generated/operator.cpp \
	mpi/generated/partitioned.cpp \
	mpi/generated/point_to_point.cpp \
	mpi/generated/requests.cpp \
	mpi/generated/tool.cpp \
	mpi/generated/topology.cpp \
	mpi/generated/window.cpp

# These are compiled once for each binary interface.
MPI_SOURCES = \
	mpi/abi/abi.hpp \
	mpi/call/arguments.cpp \
	mpi/call/arguments.hpp \
	mpi/call/coll/collective.cpp \
	mpi/call/coll/collective.hpp \
	mpi/call/coll/data_movement.cpp \
	mpi/call/coll/operators.cpp \
	mpi/call/coll/reductions.cpp \
	mpi/call/comm/attributes.cpp \
	mpi/call/comm/communicators.cpp \
	mpi/call/comm/construction.cpp \
	mpi/call/comm/groups.cpp \
	mpi/call/comm/split.cpp \
	mpi/call/data.hpp \
	mpi/call/datatype/construction.cpp \
	mpi/call/datatype/inquiry.cpp \
	mpi/call/datatype/packing.cpp \
	mpi/call/dpm/arguments.hpp \
	mpi/call/dpm/connect.cpp \
	mpi/call/dpm/connect.hpp \
	mpi/call/dpm/errors.hpp \
	mpi/call/dpm/names.cpp \
	mpi/call/dpm/spawn.cpp \
	mpi/call/dpm/spawn.hpp \
	mpi/call/env/abi.cpp \
	mpi/call/env/environment.cpp \
	mpi/call/env/errors.cpp \
	mpi/call/env/info.cpp \
	mpi/call/env/init.cpp \
	mpi/call/env/sessions.cpp \
	mpi/call/env/threads.hpp \
	mpi/call/io/access.cpp \
	mpi/call/io/files.cpp \
	mpi/call/io/views.cpp \
	mpi/call/p2p/buffered.cpp \
	mpi/call/p2p/completion.cpp \
	mpi/call/p2p/completion.hpp \
	mpi/call/p2p/messaging.hpp \
	mpi/call/p2p/partitioned.cpp \
	mpi/call/p2p/persistent.cpp \
	mpi/call/p2p/requests.cpp \
	mpi/call/p2p/send_recv_probe.cpp \
	mpi/call/p2p/send_recv_probe.hpp \
	mpi/call/p2p/sendrecv.cpp \
	mpi/call/p2p/statuses.cpp \
	mpi/call/rma/accesses.cpp \
	mpi/call/rma/accesses.hpp \
	mpi/call/rma/epochs.cpp \
	mpi/call/rma/windows.cpp \
	mpi/call/tool/events.cpp \
	mpi/call/tool/tool.cpp \
	mpi/call/tool/tool.hpp \
	mpi/call/tool/variables.cpp \
	mpi/call/topology/cartesian.cpp \
	mpi/call/topology/graphs.cpp \
	mpi/call/topology/topology.cpp \
	mpi/call/topology/topology.hpp \
	mpi/object/attached_buffer.cpp \
	mpi/object/attached_buffer.hpp \
	mpi/object/attributes.cpp \
	mpi/object/attributes.hpp \
	mpi/object/communicator.cpp \
	mpi/object/communicator.hpp \
	mpi/object/datatype.cpp \
	mpi/object/datatype.hpp \
	mpi/object/errhandler.cpp \
	mpi/object/errhandler.hpp \
	mpi/object/error_codes.cpp \
	mpi/object/error_codes.hpp \
	mpi/object/events.cpp \
	mpi/object/events.hpp \
	mpi/object/failure.cpp \
	mpi/object/failure.hpp \
	mpi/object/file.cpp \
	mpi/object/file.hpp \
	mpi/object/group.cpp \
	mpi/object/group.hpp \
	mpi/object/handle_table.cpp \
	mpi/object/handle_table.hpp \
	mpi/object/hardware.cpp \
	mpi/object/hardware.hpp \
	mpi/object/info.cpp \
	mpi/object/info.hpp \
	mpi/object/library.cpp \
	mpi/object/library.hpp \
	mpi/object/memory_kinds.cpp \
	mpi/object/memory_kinds.hpp \
	mpi/object/message.hpp \
	mpi/object/object.hpp \
	mpi/object/operator.cpp \
	mpi/object/operator.hpp \
	mpi/object/representation.cpp \
	mpi/object/representation.hpp \
	mpi/object/request.cpp \
	mpi/object/request.hpp \
	mpi/object/session.hpp \
	mpi/object/tool_registry.hpp \
	mpi/object/topology.hpp \
	mpi/object/type_contents.cpp \
	mpi/object/type_contents.hpp \
	mpi/object/window.cpp \
	mpi/object/window.hpp

# A missing body fails the link, except with a sanitizer, whose runtime only the program brings.
MPI_NO_UNDEFINED = -Wl,-z,defs
MPI_LDFLAGS = $(AM_LDFLAGS) $(if $(SANITIZER_FLAGS),,$(MPI_NO_UNDEFINED)) -Wl,-z,nodelete

lib_LTLIBRARIES += mpi/libmpi.la
nodist_mpi_libmpi_la_SOURCES = $(MPI_ENTRY_POINTS)
mpi_libmpi_la_SOURCES = \
	$(MPI_SOURCES) \
	mpi/abi/mpich/cxx_binding.cpp \
	mpi/abi/mpich/encoding.hpp \
	mpi/abi/mpich/extensions.cpp \
	mpi/abi/mpich/extensions.hpp \
	mpi/abi/mpich/fortran_statuses.cpp \
	mpi/abi/mpich/request_hooks.cpp \
	mpi/abi/mpich/request_hooks.hpp \
	mpi/abi/mpich/section_copy.cpp \
	mpi/abi/mpich/section_copy.hpp \
	mpi/abi/mpich/symbols.cpp
mpi_libmpi_la_LIBADD = $(MPI_RUNTIME_LIBS) src/libhosts.la $(ENGINE_LIBS) $(RPC_LIBS) $(BASE_LIBS)
mpi_libmpi_la_LDFLAGS = $(MPI_LDFLAGS) -version-info 12 -Wl,--version-script=$(srcdir)/mpi/abi/mpich/exports.map
EXTRA_mpi_libmpi_la_DEPENDENCIES = mpi/abi/mpich/exports.map

# The generator rewrites only the files that change, so a stamp tells when it last ran.
MPI_TABLES = $(patsubst mpi/generated/%.cpp,$(srcdir)/mpi/api/functions/%.api,$(MPI_ENTRY_POINTS))
MPI_GENERATOR = \
	mpi/abi/mpich/types.h \
	mpi/abi/standard/types.h \
	mpi/api/c_binding.py \
	mpi/api/callbacks.h \
	mpi/api/constants.api \
	mpi/api/generate.py \
	mpi/api/kinds.py \
	mpi/api/tables.py

mpi/generated/stamp: $(MPI_GENERATOR) $(MPI_TABLES) Makefile
	$(AM_V_GEN)$(PYTHON) -B $(srcdir)/mpi/api/generate.py --version=$(VERSION) --output=$(@D) $(MPI_TABLES)
	@touch $@

MPI_GENERATED = $(MPI_ENTRY_POINTS) $(MPI_ENTRY_POINTS:.cpp=.hpp) \
	mpi/generated/constants.h mpi/generated/error_classes.inc mpi/generated/include/mpi.h \
	mpi/generated/standard/constants.h mpi/generated/standard/include/mpi.h
$(MPI_GENERATED): mpi/generated/stamp
	@:
$(mpi_libmpi_la_OBJECTS) $(testsuite_unit_mpi_test_OBJECTS): | mpi/generated/stamp

LINT_CPPFLAGS += -Impi/generated/include -I$(srcdir)/mpi/abi
BUILT_SOURCES += mpi/generated/stamp
nodist_include_HEADERS = mpi/generated/include/mpi.h
include_HEADERS = mpi/abi/mpi-ext.h
EXTRA_DIST += $(MPI_GENERATOR) mpi/abi/mpich/exports.map mpi/api/functions mpi/moor-mpi.pc.in src/cmd/wrapper.in
CLEANFILES += mpi/generated/stamp $(MPI_GENERATED)

# Binaries that were built for Debian's MPICH ask for this name.
INSTALL_HOOKS += install-mpich-name
UNINSTALL_HOOKS += uninstall-mpich-name
install-mpich-name:
	$(MKDIR_P) "$(DESTDIR)$(libdir)"
	ln -sf libmpi.so.12 "$(DESTDIR)$(libdir)/libmpich.so.12"
uninstall-mpich-name:
	rm -f "$(DESTDIR)$(libdir)/libmpich.so.12"

# The compiler wrappers and the pkg-config file find the rest relative to themselves.
MPI_SUBSTITUTE = $(MKDIR_P) $(@D) && sed -e 's|@VERSION[@]|$(VERSION)|g' \
	-e "s|@BIN_TO_INCLUDE[@]|$$(realpath -ms --relative-to="$(bindir)" "$(includedir)")|" \
	-e "s|@BIN_TO_LIB[@]|$$(realpath -ms --relative-to="$(bindir)" "$(libdir)")|" \
	-e "s|@LIB_TO_INCLUDE[@]|$$(realpath -ms --relative-to="$(libdir)" "$(includedir)")|"

# $(call MPI_WRAPPER,language,variable,option,compiler[,libraries[,/folder of mpi.h]])
MPI_WRAPPER = $(MPI_SUBSTITUTE) -e 's|@LANGUAGE[@]|$1|g; s|@VARIABLE[@]|$2|g; s|@OPTION[@]|$3|g' \
	-e 's|@LIBRARIES[@]|$(or $5,-lmpi)|; s|@SUBFOLDER[@]|$6|' \
	-e 's|@COMPILER[@]|$(filter-out -std=%,$4)|' $< >$@ && chmod +x $@

src/cmd/mpicc: src/cmd/wrapper.in Makefile
	$(AM_V_GEN)$(call MPI_WRAPPER,C,CC,cc,$(CC))
src/cmd/mpicxx: src/cmd/wrapper.in Makefile
	$(AM_V_GEN)$(call MPI_WRAPPER,C++,CXX,cxx,$(CXX))
mpi/moor-mpi.pc: mpi/moor-mpi.pc.in Makefile
	$(AM_V_GEN)$(MPI_SUBSTITUTE) $< >$@

bin_SCRIPTS += src/cmd/mpicc src/cmd/mpicxx
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = mpi/moor-mpi.pc
CLEANFILES += src/cmd/mpicc src/cmd/mpicxx mpi/moor-mpi.pc

# Flags of its own give it objects of its own, apart from the library's.
check_PROGRAMS += testsuite/unit/mpi_test
TESTS += testsuite/unit/mpi_test
testsuite_unit_mpi_test_SOURCES = mpi/object/failure.cpp mpi/object/handle_table.cpp testsuite/unit/mpi/handles.cpp
testsuite_unit_mpi_test_CPPFLAGS = $(AM_CPPFLAGS)
testsuite_unit_mpi_test_LDADD = $(BASE_LIBS) $(UNIT_LIBS)

SUITES += testsuite/mpi.suite

include mpi/abi/standard/local.mk
include mpi/fortran/local.mk

noinst_LTLIBRARIES += src/liblink.la
src_liblink_la_SOURCES = \
	src/link/fault.hpp \
	src/link/link.hpp \
	src/link/ofi/endpoint.cpp \
	src/link/ofi/endpoint.hpp \
	src/link/ofi/fabric_access.cpp \
	src/link/ofi/fabric_bulk.cpp \
	src/link/ofi/fabric_link.cpp \
	src/link/ofi/fabric_link.hpp \
	src/link/ofi/keeper.cpp \
	src/link/ofi/keeper.hpp \
	src/link/ofi/library.cpp \
	src/link/ofi/library.hpp \
	src/link/ofi/offers.cpp \
	src/link/ofi/offers.hpp \
	src/link/ofi/shutter.cpp \
	src/link/ofi/shutter.hpp \
	src/link/shm/bell.cpp \
	src/link/shm/bell.hpp \
	src/link/shm/cells.cpp \
	src/link/shm/cells.hpp \
	src/link/shm/cross_memory.cpp \
	src/link/shm/hatch.hpp \
	src/link/shm/port.cpp \
	src/link/shm/port.hpp \
	src/link/shm/ring.hpp \
	src/link/shm/segment.cpp \
	src/link/shm/segment.hpp
src_liblink_la_LIBADD = src/libdevices.la

check_PROGRAMS += testsuite/unit/link_test
TESTS += testsuite/unit/link_test
testsuite_unit_link_test_SOURCES = \
	testsuite/unit/link/cells.cpp \
	testsuite/unit/link/hatch.cpp \
	testsuite/unit/link/shared_memory.cpp
testsuite_unit_link_test_LDADD = src/liblink.la $(BASE_LIBS) $(UNIT_LIBS)

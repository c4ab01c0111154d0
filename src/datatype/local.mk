noinst_LTLIBRARIES += src/libdatatype.la
src_libdatatype_la_SOURCES = \
	src/datatype/buffer.cpp \
	src/datatype/buffer.hpp \
	src/datatype/construct.cpp \
	src/datatype/construct.hpp \
	src/datatype/device_copy.cpp \
	src/datatype/device_copy.hpp \
	src/datatype/device_reduction.cpp \
	src/datatype/device_reduction.hpp \
	src/datatype/element.hpp \
	src/datatype/external32.cpp \
	src/datatype/external32.hpp \
	src/datatype/host_copy.hpp \
	src/datatype/kernels.cpp \
	src/datatype/layout.cpp \
	src/datatype/layout.hpp \
	src/datatype/reduction.cpp \
	src/datatype/reduction.hpp \
	src/datatype/shape.cpp \
	src/datatype/shape.hpp \
	src/datatype/shape_table.cpp \
	src/datatype/shape_table.hpp \
	src/datatype/short_float.hpp \
	src/datatype/signature.cpp \
	src/datatype/signature.hpp \
	src/datatype/strided_runs.cpp \
	src/datatype/strided_runs.hpp \
	src/datatype/traits.hpp \
	src/datatype/walk.hpp

check_PROGRAMS += testsuite/unit/datatype_test
TESTS += testsuite/unit/datatype_test
testsuite_unit_datatype_test_SOURCES = \
	testsuite/unit/datatype/layouts.cpp \
	testsuite/unit/datatype/model.cpp \
	testsuite/unit/datatype/model.hpp \
	testsuite/unit/datatype/reductions.cpp
testsuite_unit_datatype_test_LDADD = src/libdatatype.la src/libmemory.la $(BASE_LIBS) $(UNIT_LIBS)

noinst_LTLIBRARIES += src/libio.la
src_libio_la_SOURCES = \
	src/io/access.cpp \
	src/io/access.hpp \
	src/io/aggregation.cpp \
	src/io/aggregation.hpp \
	src/io/agreement.cpp \
	src/io/agreement.hpp \
	src/io/coverage.cpp \
	src/io/coverage.hpp \
	src/io/fault.cpp \
	src/io/fault.hpp \
	src/io/file.cpp \
	src/io/file.hpp \
	src/io/file_access.cpp \
	src/io/independent.cpp \
	src/io/independent.hpp \
	src/io/shared_pointer.cpp \
	src/io/shared_pointer.hpp \
	src/io/storage.cpp \
	src/io/storage.hpp \
	src/io/two_phase.cpp \
	src/io/two_phase.hpp \
	src/io/view.cpp \
	src/io/view.hpp

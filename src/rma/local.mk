noinst_LTLIBRARIES += src/librma.la
src_librma_la_SOURCES = \
	src/rma/accumulate.cpp \
	src/rma/accumulate.hpp \
	src/rma/create.cpp \
	src/rma/create.hpp \
	src/rma/epochs.cpp \
	src/rma/fault.hpp \
	src/rma/locks.hpp \
	src/rma/origin.cpp \
	src/rma/origin.hpp \
	src/rma/protocol.hpp \
	src/rma/regions.cpp \
	src/rma/regions.hpp \
	src/rma/target.cpp \
	src/rma/target.hpp \
	src/rma/window.cpp \
	src/rma/window.hpp

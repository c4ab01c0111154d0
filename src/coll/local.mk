noinst_LTLIBRARIES += src/libcoll.la
src_libcoll_la_SOURCES = \
	src/coll/allgather.cpp \
	src/coll/allreduce.cpp \
	src/coll/alltoall.cpp \
	src/coll/broadcast.cpp \
	src/coll/circulant.cpp \
	src/coll/collectives.hpp \
	src/coll/context.cpp \
	src/coll/context.hpp \
	src/coll/exchange.cpp \
	src/coll/exchange.hpp \
	src/coll/gather.cpp \
	src/coll/memory.hpp \
	src/coll/pending.hpp \
	src/coll/reduce.cpp \
	src/coll/steps.hpp \
	src/coll/task.hpp \
	src/coll/team.cpp \
	src/coll/team.hpp \
	src/coll/tree.cpp \
	src/coll/tree.hpp

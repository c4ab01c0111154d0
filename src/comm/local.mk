noinst_LTLIBRARIES += src/libcomm.la
src_libcomm_la_SOURCES = \
	src/comm/async_messages.cpp \
	src/comm/async_messages.hpp \
	src/comm/comm.cpp \
	src/comm/comm.hpp \
	src/comm/group.cpp \
	src/comm/group.hpp \
	src/comm/node_map.cpp \
	src/comm/node_map.hpp \
	src/comm/subcontext.hpp \
	src/comm/subgroup.hpp

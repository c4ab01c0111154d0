noinst_LTLIBRARIES += src/libchannel.la
src_libchannel_la_SOURCES = \
	src/channel/channel.cpp \
	src/channel/channel.hpp \
	src/channel/kin.cpp \
	src/channel/network.cpp \
	src/channel/peer.hpp \
	src/channel/roster.cpp \
	src/channel/roster.hpp

noinst_LTLIBRARIES += src/libchannel.la
src_libchannel_la_SOURCES = \
	src/channel/access.cpp \
	src/channel/channel.cpp \
	src/channel/channel.hpp \
	src/channel/early_exit.cpp \
	src/channel/failover.cpp \
	src/channel/failover.hpp \
	src/channel/kin.cpp \
	src/channel/network.cpp \
	src/channel/peer.hpp \
	src/channel/review.cpp \
	src/channel/roster.cpp \
	src/channel/roster.hpp \
	src/channel/routes.hpp \
	src/channel/stripes.cpp \
	src/channel/stripes.hpp

check_PROGRAMS += testsuite/unit/channel_test
TESTS += testsuite/unit/channel_test
testsuite_unit_channel_test_SOURCES = \
	testsuite/unit/channel/failover.cpp \
	testsuite/unit/channel/railway.cpp \
	testsuite/unit/channel/railway.hpp
testsuite_unit_channel_test_LDADD = testsuite/libcluster.la $(ENGINE_LIBS) $(BASE_LIBS) $(UNIT_LIBS)

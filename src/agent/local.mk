noinst_LTLIBRARIES += src/libagent.la
src_libagent_la_SOURCES = \
	src/agent/agent.cpp \
	src/agent/agent.hpp \
	src/agent/children.cpp \
	src/agent/children.hpp \
	src/agent/clerk.cpp \
	src/agent/clerk.hpp \
	src/agent/echo.cpp \
	src/agent/echo.hpp \
	src/agent/elf_program.cpp \
	src/agent/elf_program.hpp \
	src/agent/foreign_mpi.cpp \
	src/agent/foreign_mpi.hpp \
	src/agent/heartbeat.cpp \
	src/agent/heartbeat.hpp \
	src/agent/nursery.cpp \
	src/agent/nursery.hpp \
	src/agent/pinboard.cpp \
	src/agent/pinboard.hpp \
	src/agent/port_book.cpp \
	src/agent/port_book.hpp \
	src/agent/prober.cpp \
	src/agent/prober.hpp \
	src/agent/prober_messages.hpp \
	src/agent/prober_process.cpp \
	src/agent/prober_process.hpp \
	src/agent/redirect.cpp \
	src/agent/redirect.hpp \
	src/agent/rehearsal.cpp \
	src/agent/rehearsal.hpp \
	src/agent/run.cpp \
	src/agent/run.hpp \
	src/agent/scout.cpp \
	src/agent/scout.hpp \
	src/agent/signal_box.cpp \
	src/agent/signal_box.hpp \
	src/agent/signal_watch.cpp \
	src/agent/signal_watch.hpp \
	src/agent/slots.hpp \
	src/agent/spawner.cpp \
	src/agent/spawner.hpp \
	src/agent/uplink.cpp \
	src/agent/uplink.hpp \
	src/agent/watchdog.cpp \
	src/agent/watchdog.hpp
src/agent/redirect.lo: src/boot/installation.hpp

# It is followed by $(BOOT_LIBS), $(PLAN_LIBS) and $(BASE_LIBS).
AGENT_LIBS = src/libagent.la src/liblink.la $(SURVEY_LIBS)

check_PROGRAMS += testsuite/unit/agent_test
TESTS += testsuite/unit/agent_test
testsuite_unit_agent_test_SOURCES = \
	testsuite/unit/agent/cores.cpp \
	testsuite/unit/agent/uplink.cpp
testsuite_unit_agent_test_LDADD = $(AGENT_LIBS) $(BOOT_LIBS) $(PLAN_LIBS) $(BASE_LIBS) $(UNIT_LIBS)

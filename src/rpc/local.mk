noinst_LTLIBRARIES += src/librpc.la
src_librpc_la_SOURCES = \
	src/rpc/address_table.cpp \
	src/rpc/address_table.hpp \
	src/rpc/async_connection.cpp \
	src/rpc/async_connection.hpp \
	src/rpc/auth_listener.cpp \
	src/rpc/auth_listener.hpp \
	src/rpc/blocking_connection.cpp \
	src/rpc/blocking_connection.hpp \
	src/rpc/connection.cpp \
	src/rpc/connection.hpp \
	src/rpc/crypto.cpp \
	src/rpc/crypto.hpp \
	src/rpc/daemons.cpp \
	src/rpc/daemons.hpp \
	src/rpc/dialer.cpp \
	src/rpc/dialer.hpp \
	src/rpc/exit_messages.hpp \
	src/rpc/failover_messages.hpp \
	src/rpc/fork_server_messages.hpp \
	src/rpc/guest_protocol.hpp \
	src/rpc/handshake.cpp \
	src/rpc/handshake.hpp \
	src/rpc/health_messages.hpp \
	src/rpc/hub_connection.cpp \
	src/rpc/hub_connection.hpp \
	src/rpc/message_kinds.hpp \
	src/rpc/messages.hpp \
	src/rpc/rank_env.cpp \
	src/rpc/rank_env.hpp \
	src/rpc/spawn_messages.hpp \
	src/rpc/status_server.cpp \
	src/rpc/status_server.hpp \
	src/rpc/step_config.cpp \
	src/rpc/step_config.hpp \
	src/rpc/task_variables.cpp \
	src/rpc/task_variables.hpp \
	src/rpc/wait_messages.hpp

slurmplugindir = $(libdir)/slurm
way_to_agent = "$(shell realpath -ms --relative-to='$1' '$(pkglibexecdir)/moor-agent')"

BUILT_SOURCES += src/rpc/installation.hpp
CLEANFILES += src/rpc/installation.hpp
src/rpc/daemons.lo: src/rpc/installation.hpp
src/rpc/installation.hpp: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && echo '#pragma once' >$@ && \
	    printf 'constexpr const char* from_%s_to_agent = %s;\n' \
	    commands '$(call way_to_agent,$(bindir))' \
	    libraries '$(call way_to_agent,$(libdir))' \
	    plugins '$(call way_to_agent,$(slurmplugindir))' >>$@ && \
	    printf 'constexpr const char* from_%s = "%s";\n' \
	    agent_to_mpiexec "$$(realpath -ms --relative-to='$(pkglibexecdir)' '$(bindir)/mpiexec')" \
	    commands_to_libraries "$$(realpath -ms --relative-to='$(bindir)' '$(libdir)')" >>$@

check_PROGRAMS += testsuite/unit/rpc_test
TESTS += testsuite/unit/rpc_test
testsuite_unit_rpc_test_SOURCES = \
	testsuite/unit/rpc/addresses.cpp \
	testsuite/unit/rpc/connection.cpp \
	testsuite/unit/rpc/dialer.cpp \
	testsuite/unit/rpc/handshake.cpp \
	testsuite/unit/rpc/hub_connection.cpp \
	testsuite/unit/rpc/rank_env.cpp
testsuite_unit_rpc_test_LDADD = $(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)

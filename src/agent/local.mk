noinst_LTLIBRARIES += src/libagent.la
src_libagent_la_SOURCES = \
	src/agent/agent.cpp \
	src/agent/agent.hpp \
	src/agent/children.cpp \
	src/agent/children.hpp \
	src/agent/cpu_shares.cpp \
	src/agent/cpu_shares.hpp \
	src/agent/dry_run.cpp \
	src/agent/dry_run.hpp \
	src/agent/elf_program.cpp \
	src/agent/elf_program.hpp \
	src/agent/failover_relay.cpp \
	src/agent/failover_relay.hpp \
	src/agent/finalize_fence.cpp \
	src/agent/finalize_fence.hpp \
	src/agent/foreign_mpi.cpp \
	src/agent/foreign_mpi.hpp \
	src/agent/fork_server.cpp \
	src/agent/fork_server.hpp \
	src/agent/fork_server_process.cpp \
	src/agent/fork_server_process.hpp \
	src/agent/guest_service.cpp \
	src/agent/guest_service.hpp \
	src/agent/heartbeat.cpp \
	src/agent/heartbeat.hpp \
	src/agent/library_redirect.cpp \
	src/agent/library_redirect.hpp \
	src/agent/link_monitor.cpp \
	src/agent/link_monitor.hpp \
	src/agent/local_listener.cpp \
	src/agent/local_listener.hpp \
	src/agent/local_ranks.hpp \
	src/agent/nic_assigner.cpp \
	src/agent/nic_assigner.hpp \
	src/agent/output_stream.cpp \
	src/agent/output_stream.hpp \
	src/agent/path_event_filter.cpp \
	src/agent/path_event_filter.hpp \
	src/agent/port_allocator.cpp \
	src/agent/port_allocator.hpp \
	src/agent/prober_manager.cpp \
	src/agent/prober_manager.hpp \
	src/agent/prober_process.cpp \
	src/agent/prober_process.hpp \
	src/agent/rank_status.cpp \
	src/agent/rank_status.hpp \
	src/agent/run.cpp \
	src/agent/run.hpp \
	src/agent/signal_watch.cpp \
	src/agent/signal_watch.hpp \
	src/agent/spawn_service.cpp \
	src/agent/spawn_service.hpp \
	src/agent/task_launcher.cpp \
	src/agent/task_launcher.hpp \
	src/agent/task_tracker.cpp \
	src/agent/task_tracker.hpp
src/agent/library_redirect.lo: src/rpc/installation.hpp

check_PROGRAMS += testsuite/unit/agent_test
TESTS += testsuite/unit/agent_test
testsuite_unit_agent_test_SOURCES = \
	testsuite/unit/agent/cores.cpp \
	testsuite/unit/agent/path_event_filter.cpp
testsuite_unit_agent_test_LDADD = $(DAEMON_LIBS) $(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)

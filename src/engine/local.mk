noinst_LTLIBRARIES += src/libengine.la
src_libengine_la_SOURCES = \
	src/engine/bad_buffers.cpp \
	src/engine/bad_buffers.hpp \
	src/engine/counters.cpp \
	src/engine/counters.hpp \
	src/engine/deferred_sends.cpp \
	src/engine/deferred_sends.hpp \
	src/engine/device_mappings.cpp \
	src/engine/device_mappings.hpp \
	src/engine/device_pipeline.cpp \
	src/engine/device_pipeline.hpp \
	src/engine/device_rendezvous.cpp \
	src/engine/device_rendezvous.hpp \
	src/engine/eager.hpp \
	src/engine/engine.cpp \
	src/engine/engine.hpp \
	src/engine/envelope.hpp \
	src/engine/envelope_slots.hpp \
	src/engine/failure.cpp \
	src/engine/flow_control.hpp \
	src/engine/flow_receiver.cpp \
	src/engine/flow_sender.cpp \
	src/engine/lock.cpp \
	src/engine/lock.hpp \
	src/engine/long_eager.cpp \
	src/engine/long_eager.hpp \
	src/engine/long_waits.cpp \
	src/engine/long_waits.hpp \
	src/engine/matcher.cpp \
	src/engine/matcher.hpp \
	src/engine/message_pool.hpp \
	src/engine/network_failure.hpp \
	src/engine/pair_exchange.cpp \
	src/engine/peer.hpp \
	src/engine/polling_permit.cpp \
	src/engine/polling_permit.hpp \
	src/engine/progress_schedule.cpp \
	src/engine/progress_schedule.hpp \
	src/engine/progress_thread.cpp \
	src/engine/progress_thread.hpp \
	src/engine/protocol.hpp \
	src/engine/queue_table.cpp \
	src/engine/queue_table.hpp \
	src/engine/rendezvous.cpp \
	src/engine/rendezvous.hpp \
	src/engine/request.hpp \
	src/engine/request_table.cpp \
	src/engine/request_table.hpp \
	src/engine/ring_prefetcher.hpp \
	src/engine/runtime_hooks.hpp \
	src/engine/send.cpp \
	src/engine/shm_rendezvous.cpp \
	src/engine/shm_rendezvous.hpp \
	src/engine/tuning.hpp \
	src/engine/unexpected.cpp \
	src/engine/wait_schedule.cpp \
	src/engine/wait_schedule.hpp \
	src/engine/waiter.cpp \
	src/engine/waiter.hpp \
	src/engine/watch.cpp \
	src/engine/watch.hpp

# Engines joined by a simulated network, for the unit tests of this folder and those above it.
check_LTLIBRARIES += testsuite/libcluster.la
testsuite_libcluster_la_SOURCES = \
	testsuite/unit/support/cluster.cpp \
	testsuite/unit/support/cluster.hpp \
	testsuite/unit/support/cma_hooks.cpp \
	testsuite/unit/support/cma_hooks.hpp \
	testsuite/unit/support/simulated_link.cpp \
	testsuite/unit/support/simulated_link.hpp \
	testsuite/unit/support/simulated_rma.cpp \
	testsuite/unit/support/simulated_rma.hpp

check_PROGRAMS += testsuite/unit/engine_test
TESTS += testsuite/unit/engine_test
testsuite_unit_engine_test_SOURCES = \
	testsuite/unit/engine/fabric.cpp \
	testsuite/unit/engine/failures.cpp \
	testsuite/unit/engine/flow_control.cpp \
	testsuite/unit/engine/groups.cpp \
	testsuite/unit/engine/locking.cpp \
	testsuite/unit/engine/long_eager.cpp \
	testsuite/unit/engine/matching.cpp \
	testsuite/unit/engine/messages.hpp \
	testsuite/unit/engine/rendezvous.cpp \
	testsuite/unit/engine/shm_rendezvous.cpp \
	testsuite/unit/engine/small_messages.cpp \
	testsuite/unit/engine/transfers.cpp \
	testsuite/unit/engine/waiting.cpp
testsuite_unit_engine_test_LDADD = testsuite/libcluster.la $(ENGINE_LIBS) $(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)

noinst_LTLIBRARIES += src/liblink.la
src_liblink_la_SOURCES = \
	src/link/atomic.hpp \
	src/link/fault.hpp \
	src/link/link.hpp \
	src/link/ofi/atomics.cpp \
	src/link/ofi/atomics.hpp \
	src/link/ofi/bounce_buffers.hpp \
	src/link/ofi/bulk_reads.cpp \
	src/link/ofi/bulk_reads.hpp \
	src/link/ofi/domain.cpp \
	src/link/ofi/domain.hpp \
	src/link/ofi/domain_cache.cpp \
	src/link/ofi/domain_cache.hpp \
	src/link/ofi/endpoint.cpp \
	src/link/ofi/endpoint.hpp \
	src/link/ofi/fabric_link.cpp \
	src/link/ofi/fabric_link.hpp \
	src/link/ofi/handles.hpp \
	src/link/ofi/hints.cpp \
	src/link/ofi/hints.hpp \
	src/link/ofi/library.cpp \
	src/link/ofi/library.hpp \
	src/link/ofi/nic_limits.cpp \
	src/link/ofi/nic_limits.hpp \
	src/link/ofi/operation.hpp \
	src/link/ofi/operation_pool.hpp \
	src/link/ofi/packets.cpp \
	src/link/ofi/packets.hpp \
	src/link/ofi/peer_handles.cpp \
	src/link/ofi/peer_handles.hpp \
	src/link/ofi/provider_list.cpp \
	src/link/ofi/provider_list.hpp \
	src/link/ofi/provider_variables.cpp \
	src/link/ofi/provider_variables.hpp \
	src/link/ofi/receive_buffers.cpp \
	src/link/ofi/receive_buffers.hpp \
	src/link/ofi/receive_rings.cpp \
	src/link/ofi/receive_rings.hpp \
	src/link/ofi/registry.cpp \
	src/link/ofi/registry.hpp \
	src/link/ofi/rma_transfers.cpp \
	src/link/ofi/rma_transfers.hpp \
	src/link/ofi/rxd_progress.cpp \
	src/link/ofi/rxd_progress.hpp \
	src/link/ofi/rxm_close_workaround.cpp \
	src/link/ofi/rxm_close_workaround.hpp \
	src/link/ofi/tagged_transfers.cpp \
	src/link/ofi/tagged_transfers.hpp \
	src/link/ofi/tcp_connections.cpp \
	src/link/ofi/tcp_connections.hpp \
	src/link/ofi/wait_object.cpp \
	src/link/ofi/wait_object.hpp \
	src/link/rma_setting.cpp \
	src/link/rma_setting.hpp \
	src/link/shm/cells.cpp \
	src/link/shm/cells.hpp \
	src/link/shm/cma.cpp \
	src/link/shm/doorbell.cpp \
	src/link/shm/doorbell.hpp \
	src/link/shm/endpoint.cpp \
	src/link/shm/endpoint.hpp \
	src/link/shm/pair_slot.hpp \
	src/link/shm/ring.hpp \
	src/link/shm/segment.cpp \
	src/link/shm/segment.hpp

check_PROGRAMS += testsuite/unit/link_test
TESTS += testsuite/unit/link_test
testsuite_unit_link_test_SOURCES = \
	testsuite/unit/link/cells.cpp \
	testsuite/unit/link/domains.cpp \
	testsuite/unit/link/loopback_rail.hpp \
	testsuite/unit/link/pair_slot.cpp \
	testsuite/unit/link/shared_memory.cpp
testsuite_unit_link_test_LDADD = $(ENGINE_LIBS) $(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)

noinst_LTLIBRARIES += src/libos.la
src_libos_la_SOURCES = \
	src/os/affinity.cpp \
	src/os/affinity.hpp \
	src/os/cgroup.cpp \
	src/os/cgroup.hpp \
	src/os/cpu_quota.cpp \
	src/os/cpu_quota.hpp \
	src/os/descriptor.cpp \
	src/os/descriptor.hpp \
	src/os/environment.cpp \
	src/os/environment.hpp \
	src/os/event_loop.cpp \
	src/os/event_loop.hpp \
	src/os/fd_exchange.cpp \
	src/os/fd_exchange.hpp \
	src/os/gpu_access.cpp \
	src/os/gpu_access.hpp \
	src/os/host.cpp \
	src/os/host.hpp \
	src/os/kernel_file.cpp \
	src/os/kernel_file.hpp \
	src/os/kill_deadline.hpp \
	src/os/libibverbs.cpp \
	src/os/libibverbs.hpp \
	src/os/line_socket.cpp \
	src/os/line_socket.hpp \
	src/os/mapping.cpp \
	src/os/mapping.hpp \
	src/os/memory_map.cpp \
	src/os/memory_map.hpp \
	src/os/nic_traffic.cpp \
	src/os/nic_traffic.hpp \
	src/os/port_lock.cpp \
	src/os/port_lock.hpp \
	src/os/process.cpp \
	src/os/process.hpp \
	src/os/random.cpp \
	src/os/random.hpp \
	src/os/rlimits.cpp \
	src/os/rlimits.hpp \
	src/os/shared_library.cpp \
	src/os/shared_library.hpp \
	src/os/socket.cpp \
	src/os/socket.hpp \
	src/os/sysfs.cpp \
	src/os/sysfs.hpp \
	src/os/system_log.cpp \
	src/os/system_log.hpp \
	src/os/tcp_connections.cpp \
	src/os/tcp_connections.hpp \
	src/os/tcp_probe.cpp \
	src/os/tcp_probe.hpp \
	src/os/tcp_socket.cpp \
	src/os/tcp_socket.hpp \
	src/os/thread.cpp \
	src/os/thread.hpp \
	src/os/unix_socket.cpp \
	src/os/unix_socket.hpp

check_PROGRAMS += testsuite/unit/os_test
TESTS += testsuite/unit/os_test
testsuite_unit_os_test_SOURCES = \
	testsuite/unit/os/cpu_quota.cpp \
	testsuite/unit/os/fd_exchange.cpp \
	testsuite/unit/os/mapping.cpp \
	testsuite/unit/os/process.cpp
testsuite_unit_os_test_LDADD = $(BASE_LIBS) $(UNIT_LIBS)

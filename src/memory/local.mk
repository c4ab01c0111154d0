noinst_LTLIBRARIES += src/libmemory.la
src_libmemory_la_SOURCES = \
	src/memory/cuda/context_device.cpp \
	src/memory/cuda/context_device.hpp \
	src/memory/cuda/driver.cpp \
	src/memory/cuda/driver.hpp \
	src/memory/cuda/kernels.cpp \
	src/memory/cuda/kernels.hpp \
	src/memory/cuda/location.cpp \
	src/memory/device.cpp \
	src/memory/device.hpp \
	src/memory/driver_watch.cpp \
	src/memory/driver_watch.hpp \
	src/memory/location.hpp \
	src/memory/pool.cpp \
	src/memory/pool.hpp \
	src/memory/work.hpp

# The empty library of driver_watch.hpp, which is installed beside the agent.
pkglibexec_SCRIPTS = src/memory/marker.so
CLEANFILES += src/memory/marker.so
src/memory/marker.so: Makefile
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) $(LDFLAGS) -shared -nostdlib -x c /dev/null -o $@

noinst_LTLIBRARIES += src/libprober.la
src_libprober_la_SOURCES = \
	src/prober/gpu_check.cpp \
	src/prober/gpu_check.hpp \
	src/prober/messages.hpp \
	src/prober/path_probe.cpp \
	src/prober/path_probe.hpp \
	src/prober/pattern.cpp \
	src/prober/pattern.hpp \
	src/prober/prober.cpp \
	src/prober/prober.hpp \
	src/prober/trial_link.cpp \
	src/prober/trial_link.hpp

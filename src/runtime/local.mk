noinst_LTLIBRARIES += src/libruntime.la
src_libruntime_la_SOURCES = \
	src/runtime/fd_limit.cpp \
	src/runtime/fd_limit.hpp \
	src/runtime/finalize.cpp \
	src/runtime/inter_job_monitor.cpp \
	src/runtime/inter_job_monitor.hpp \
	src/runtime/job_watch.cpp \
	src/runtime/job_watch.hpp \
	src/runtime/own_rails.cpp \
	src/runtime/own_rails.hpp \
	src/runtime/process_address.hpp \
	src/runtime/ptracer.cpp \
	src/runtime/ptracer.hpp \
	src/runtime/remote_jobs.cpp \
	src/runtime/remote_jobs.hpp \
	src/runtime/routes.cpp \
	src/runtime/routes.hpp \
	src/runtime/runtime.cpp \
	src/runtime/runtime.hpp \
	src/runtime/signal_sockets.cpp \
	src/runtime/signal_sockets.hpp \
	src/runtime/wait_reporter.cpp \
	src/runtime/wait_reporter.hpp

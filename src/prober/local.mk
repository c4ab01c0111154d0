noinst_LTLIBRARIES += src/libprober.la
src_libprober_la_SOURCES = \
	src/prober/echo.cpp \
	src/prober/echo.hpp \
	src/prober/messages.hpp \
	src/prober/prober.cpp \
	src/prober/prober.hpp

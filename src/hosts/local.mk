noinst_LTLIBRARIES += src/libhosts.la
src_libhosts_la_SOURCES = \
	src/hosts/binding_options.cpp \
	src/hosts/binding_options.hpp \
	src/hosts/host_list.cpp \
	src/hosts/host_list.hpp \
	src/hosts/text_file.cpp \
	src/hosts/text_file.hpp

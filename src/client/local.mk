noinst_LTLIBRARIES += src/libclient.la
src_libclient_la_SOURCES = \
	src/client/agent_client.cpp \
	src/client/agent_client.hpp \
	src/client/fabric_environment.cpp \
	src/client/fabric_environment.hpp \
	src/client/guest.cpp \
	src/client/guest.hpp \
	src/client/job_client.cpp \
	src/client/job_client.hpp \
	src/client/launcher.cpp \
	src/client/launcher.hpp \
	src/client/pmi.cpp \
	src/client/pmi.hpp \
	src/client/pmix.cpp \
	src/client/pmix.hpp \
	src/client/process_manager.hpp \
	src/client/singleton.cpp \
	src/client/singleton.hpp

noinst_LTLIBRARIES += src/librma.la
src_librma_la_SOURCES = \
	src/rma/control.hpp \
	src/rma/courier.cpp \
	src/rma/courier.hpp \
	src/rma/epochs.cpp \
	src/rma/exposure.cpp \
	src/rma/exposure.hpp \
	src/rma/fault.hpp \
	src/rma/founding.cpp \
	src/rma/founding.hpp \
	src/rma/mail.cpp \
	src/rma/mail.hpp \
	src/rma/progress_thread.cpp \
	src/rma/progress_thread.hpp \
	src/rma/protocol.hpp \
	src/rma/server.cpp \
	src/rma/server.hpp \
	src/rma/update.cpp \
	src/rma/update.hpp \
	src/rma/window.cpp \
	src/rma/window.hpp

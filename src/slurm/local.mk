noinst_LTLIBRARIES += src/libslurm.la
src_libslurm_la_SOURCES = \
	src/slurm/allocation.cpp \
	src/slurm/allocation.hpp \
	src/slurm/scontrol.cpp \
	src/slurm/scontrol.hpp \
	src/slurm/step_identity.cpp \
	src/slurm/step_identity.hpp

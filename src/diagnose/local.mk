noinst_LTLIBRARIES += src/libdiagnose.la
src_libdiagnose_la_SOURCES = \
	src/diagnose/candidate_fault.cpp \
	src/diagnose/candidate_fault.hpp \
	src/diagnose/explain.cpp \
	src/diagnose/explain.hpp \
	src/diagnose/explain_json.cpp \
	src/diagnose/gpu_path.cpp \
	src/diagnose/gpu_path.hpp \
	src/diagnose/hang_report.cpp \
	src/diagnose/hang_report.hpp \
	src/diagnose/json.hpp \
	src/diagnose/link_report.cpp \
	src/diagnose/link_report.hpp \
	src/diagnose/nic_usage.cpp \
	src/diagnose/nic_usage.hpp \
	src/diagnose/no_network.cpp \
	src/diagnose/no_network.hpp \
	src/diagnose/node_lists.cpp \
	src/diagnose/node_lists.hpp \
	src/diagnose/probe_failure.cpp \
	src/diagnose/probe_failure.hpp \
	src/diagnose/read_json.cpp \
	src/diagnose/read_json.hpp \
	src/diagnose/rejected_rows.cpp \
	src/diagnose/rejected_rows.hpp

noinst_LTLIBRARIES += src/libdatatype.la
src_libdatatype_la_SOURCES = \
	src/datatype/buffer.cpp \
	src/datatype/buffer.hpp \
	src/datatype/construct.cpp \
	src/datatype/construct.hpp \
	src/datatype/element.hpp \
	src/datatype/external32.cpp \
	src/datatype/external32.hpp \
	src/datatype/kernels.cpp \
	src/datatype/layout.cpp \
	src/datatype/layout.hpp \
	src/datatype/reduction.cpp \
	src/datatype/reduction.hpp \
	src/datatype/shape.cpp \
	src/datatype/shape.hpp \
	src/datatype/short_float.hpp \
	src/datatype/signature.cpp \
	src/datatype/signature.hpp \
	src/datatype/traits.hpp \
	src/datatype/walk.hpp

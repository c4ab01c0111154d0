AC_PREREQ([2.69])
AC_INIT([Moor MPI], [0.1.0], [], [moor-mpi])
AC_CONFIG_SRCDIR([src/util/error.hpp])
dnl Not /usr/local, where libmpich.so.12 would take the place of the system's for every program.
AC_PREFIX_DEFAULT([/opt/moor])
AC_CONFIG_AUX_DIR([.autotools])
AC_CONFIG_MACRO_DIR([.autotools])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_AWK
AC_PROG_LN_S
AM_PROG_AR
LT_INIT([disable-static pic-only])
AC_LANG([C++])

dnl MOOR_MISSING(what, Debian package, RPM package)
AC_DEFUN([MOOR_MISSING],
  [AC_MSG_ERROR([$1 was not found. Install $2 (Debian, Ubuntu) or $3 (Fedora, RHEL, SUSE).])])

dnl MOOR_PACKAGE(variable prefix, pkg-config module, Debian package, RPM package)
AC_DEFUN([MOOR_PACKAGE], [PKG_CHECK_MODULES([$1], [$2], [], [MOOR_MISSING([$2], [$3], [$4])])])

AC_MSG_CHECKING([whether $CXX supports C++20])
CXX="$CXX -std=c++20"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <coroutine>
                                     #include <span>]], [[std::span<int> none; (void)none;]])],
  [AC_MSG_RESULT([yes])],
  [AC_MSG_RESULT([no])
   MOOR_MISSING([A C++20 compiler], [g++], [gcc-c++])])

AM_PATH_PYTHON([3.9], [], [MOOR_MISSING([Python 3.9 or later], [python3], [python3])])
AC_PATH_PROGS([PYTEST], [pytest-3 pytest], [pytest])

PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [MOOR_MISSING([pkg-config], [pkgconf], [pkgconf])])
MOOR_PACKAGE([PMIX], [pmix >= 3], [libpmix-dev], [pmix-devel])
MOOR_PACKAGE([FABRIC], [libfabric >= 1.11], [libfabric-dev], [libfabric-devel])
MOOR_PACKAGE([VERBS], [libibverbs], [libibverbs-dev], [rdma-core-devel])
MOOR_PACKAGE([HWLOC], [hwloc >= 2.1], [libhwloc-dev], [hwloc-devel])
MOOR_PACKAGE([NETLINK], [libnl-route-3.0], [libnl-route-3-dev], [libnl3-devel])
MOOR_PACKAGE([NETTLE], [nettle >= 3.4], [nettle-dev], [nettle-devel])
MOOR_PACKAGE([FMT], [fmt >= 8], [libfmt-dev], [fmt-devel])
MOOR_PACKAGE([JSON], [nlohmann_json >= 3.9], [nlohmann-json3-dev], [json-devel])
PKG_CHECK_MODULES([CHECK], [check >= 0.13], [],
  [AC_MSG_WARN([Check was not found, so 'make check' will not work. It is in check or check-devel.])])

AC_ARG_WITH([slurm],
  [AS_HELP_STRING([--with-slurm=PREFIX], [where Slurm is installed, if not in the compiler's paths])
AS_HELP_STRING([--without-slurm], [leave out the Slurm plugins])],
  [AS_CASE([$withval], [/*], [SLURM_CFLAGS="-I$withval/include"])])
AC_SUBST([SLURM_CFLAGS])
have_slurm=no
AS_IF([test "$with_slurm" != no],
  [saved_CPPFLAGS=$CPPFLAGS
   CPPFLAGS="$CPPFLAGS $SLURM_CFLAGS"
   AC_CHECK_HEADER([slurm/spank.h], [have_slurm=yes])
   CPPFLAGS=$saved_CPPFLAGS])
AS_CASE([$have_slurm,$with_slurm],
  [yes,*|no,no], [],
  [no,], [AC_MSG_WARN([slurm/spank.h was not found, so the plugins are left out. It is in libslurm-dev or slurm-devel.])],
  [MOOR_MISSING([Slurm's spank.h], [libslurm-dev], [slurm-devel])])
AM_CONDITIONAL([SLURM], [test "$have_slurm" = yes])

dnl The manual pages quote the commands' own help, so they need commands that run here.
AM_CONDITIONAL([MANUAL], [test "$cross_compiling" = no])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
WARNING_FLAGS="-Wall -Wextra -Wshadow"
AS_IF([test "$enable_werror" = yes], [WARNING_FLAGS="$WARNING_FLAGS -Werror"])
AC_SUBST([WARNING_FLAGS])

AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST (address,undefined or thread)])])
AS_CASE([$enable_sanitizers],
  [yes], [enable_sanitizers=address,undefined],
  [no], [enable_sanitizers=])
AS_IF([test -n "$enable_sanitizers"],
  [SANITIZER_FLAGS="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZER_FLAGS])

AC_ARG_ENABLE([static-runtime],
  [AS_HELP_STRING([--disable-static-runtime],
    [link the plugins and the agent to libstdc++.so, which slows the start of every job step])])
AS_IF([test "$enable_static_runtime" != no && test -z "$enable_sanitizers"],
  [STATIC_RUNTIME=-l:libstdc++.a
   saved_LIBS=$LIBS
   LIBS="$STATIC_RUNTIME $LIBS"
   AC_LINK_IFELSE([AC_LANG_PROGRAM()], [],
     [MOOR_MISSING([libstdc++.a (or pass --disable-static-runtime)], [g++], [libstdc++-static])])
   LIBS=$saved_LIBS])
AC_SUBST([STATIC_RUNTIME])

AC_ARG_ENABLE([unity-build],
  [AS_HELP_STRING([--disable-unity-build],
    [compile each file by itself and not each folder as one unit, which makes slower code])])
AM_CONDITIONAL([UNITY_BUILD], [test "$enable_unity_build" != no])

AC_ARG_ENABLE([precompiled-header],
  [AS_HELP_STRING([--enable-precompiled-header], [parse the C++ library's headers once, to build faster])])
AM_CONDITIONAL([PRECOMPILE], [test "$enable_precompiled_header" = yes])

AC_ARG_ENABLE([standard-abi],
  [AS_HELP_STRING([--disable-standard-abi], [leave out libmpi_abi, which has the binary interface of MPI 5.0])])
AM_CONDITIONAL([STANDARD_ABI], [test "$enable_standard_abi" != no])

dnl Not AC_PROG_FC, which would have libtool probe a compiler that it never runs.
AC_ARG_ENABLE([fortran], [AS_HELP_STRING([--disable-fortran], [leave out the Fortran bindings])])
AC_ARG_VAR([FC], [Fortran compiler, which must be gfortran or LLVM's flang])
AC_ARG_VAR([FCFLAGS], [Fortran compiler flags])

dnl MOOR_FORTRAN_IS(family, condition for the preprocessor)
AC_DEFUN([MOOR_FORTRAN_IS],
  [printf '#if $2\nend\n#else\n#error\n#endif\n' >conftest.F90
   AS_IF([$FC $FCFLAGS -c conftest.F90 >&AS_MESSAGE_LOG_FD 2>&1], [FC_FAMILY=$1])])

FC_FAMILY=neither
AS_IF([test "$enable_fortran" != no],
  [: "${FC:=gfortran}" "${FCFLAGS=-O2}"
   AC_MSG_CHECKING([whether $FC is gfortran 8 or later, or flang 19 or later])
   MOOR_FORTRAN_IS([flang], [__flang_major__ >= 19])
   MOOR_FORTRAN_IS([gfortran], [__GFORTRAN__ && __GNUC__ >= 8])
   AC_MSG_RESULT([$FC_FAMILY])
   # From version 10, gfortran needs this for a file that passes two types of buffer through mpif.h.
   AS_IF([$FC -fallow-argument-mismatch -c conftest.F90 >&AS_MESSAGE_LOG_FD 2>&1],
     [FC_LENIENCE=-fallow-argument-mismatch])
   rm -f conftest.F90 conftest.o])
AS_CASE([$FC_FAMILY,$enable_fortran],
  [neither,yes], [MOOR_MISSING([gfortran 8 or later, or flang 19 or later,], [gfortran], [gcc-gfortran])],
  [neither,], [AC_MSG_WARN([$FC is not gfortran 8 or later, or flang 19 or later, so the Fortran bindings are left out.])])
AC_SUBST([FC_FAMILY])
AC_SUBST([FC_LENIENCE])
AM_CONDITIONAL([FORTRAN], [test "$FC_FAMILY" != neither])
AM_CONDITIONAL([FLANG], [test "$FC_FAMILY" = flang])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

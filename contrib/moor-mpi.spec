# rpmbuild -tb moor-mpi-VERSION.tar.gz builds all three packages. With `--with slurm_only` it builds the
# plugins alone, for a new release of Slurm.
%bcond_with slurm_only

# Every MPI has a libmpi and an mpicc, so Moor's stay out of the system's paths and of RPM's names.
%global home /opt/moor
%global __provides_exclude_from ^%{home}/
%global __requires_exclude ^libmpi
%global __brp_check_rpaths %{nil}
%global _lto_cflags %{nil}
%global slurm_version %(rpm -q --qf '%%{VERSION}' slurm-devel | grep -x '[0-9.]*' || echo 0)

Name: moor-mpi
Version: 0.1.0
Release: 1%{?dist}
Summary: MPI library for Slurm clusters
License: LicenseRef-Moor-MPI
Source0: moor-mpi-%{version}.tar.gz
BuildRequires: make gcc-c++ gcc-gfortran libstdc++-static pkgconf python3 slurm-devel pmix-devel
BuildRequires: libfabric-devel rdma-core-devel hwloc-devel libnl3-devel fmt-devel nettle-devel json-devel
Requires: libfabric libibverbs pmix

%description
The libraries, mpiexec and moorctl, under %{home}. They run binaries that were
built for MPICH or Intel MPI, and take no file or name from another MPI.

%package devel
Summary: Development files of Moor MPI
Requires: %{name} = %{version}-%{release}, gcc

%description devel
The headers, Fortran modules and compiler wrappers, under %{home}.

%package slurm
Summary: Moor MPI's plugins for Slurm %{slurm_version}
Release: %{release}.slurm%{slurm_version}
Requires: %{name} = %{version}, slurm = %{slurm_version}

%description slurm
They choose a job's network and prove it before the ranks start. Installing this
package switches the SPANK plugin on, if plugstack.conf includes plugstack.conf.d.

%prep
%setup -q

%build
%set_build_flags
mkdir -p build
cd build
../configure --prefix=%{home} --libdir=%{home}/lib --with-slurm --enable-fortran --enable-precompiled-header
%make_build %{?with_slurm_only:slurm-plugins}

%install
%if %{with slurm_only}
make -C build install-slurm-plugins contrib/site/plugstack.conf DESTDIR=%{buildroot}
%else
make -C build install DESTDIR=%{buildroot}
%endif
install -D -m 644 build/contrib/site/plugstack.conf %{buildroot}/etc/slurm/plugstack.conf.d/moor-mpi.conf

%if %{without slurm_only}
%files
%dir %{home}
%dir %{home}/bin
%dir %{home}/lib
%dir %{home}/lib/slurm
%{home}/bin/moorctl
%{home}/bin/mpiexec
%{home}/bin/mpirun
%{home}/lib/lib*.so.*
%{home}/libexec
%{home}/share

%files devel
%{home}/bin/mpiCC
%{home}/bin/mpic*
%{home}/bin/mpif*
%{home}/include
%{home}/lib/lib*.so
%{home}/lib/pkgconfig
%endif

%files slurm
%{home}/lib/slurm
%config(noreplace) /etc/slurm/plugstack.conf.d/moor-mpi.conf

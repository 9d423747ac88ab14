# What `make wheels` compiles with. The sysroots set the oldest glibc on which the results run.
channels: [conda-forge, nodefaults]
dependencies:
  - clangxx =19.1
  - lld =19.1
  - llvmdev =19.1
  - llvm-tools =19.1
  - sysroot_linux-64 =2.28
  - libgcc-devel_linux-64 =13.4
  - libstdcxx-devel_linux-64 =13.4
  - sysroot_linux-aarch64 =2.28
  - libgcc-devel_linux-aarch64 =13.4
  - libstdcxx-devel_linux-aarch64 =13.4
  - fmt =9.1
  - libsqlite =3.46  # Later ones bring ICU.
  - libzip
  - zlib
  - zstd

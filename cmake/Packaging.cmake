# `cpack` in the build folder makes a Debian package of all that `cmake --install` installs.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ophost project")
set(CPACK_PACKAGE_DESCRIPTION
  "Runs custom tensor ops in worker processes, at about the cost of a function call.
Holds the daemon, the command line, the bundled ops, and libophost with its headers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# It is loaded at run time, where dpkg-shlibdeps cannot see it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libsystemd0)
# Only plugins that come as source need these.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev, procps")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "g++, gdb, pkgconf")

include(CPack)

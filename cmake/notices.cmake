# Installs the copyright notices of Debian's packages. The other arguments are those of `install`.
function(kiln_install_notices packages)
  foreach(package IN LISTS packages)
    install(FILES /usr/share/doc/${package}/copyright RENAME ${package} OPTIONAL ${ARGN})
  endforeach()
  install(FILES /usr/share/common-licenses/Apache-2.0 OPTIONAL ${ARGN})
endfunction()

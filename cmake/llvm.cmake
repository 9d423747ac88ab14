# Defines kiln_llvm: LLVM and its ELF linker. It is the system's shared library, except to a target with
# the property KILN_STATIC_LLVM, which takes only what it calls from the static ones.
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)

set(architectures X86 AArch64)

# For link-time optimisation, which Kiln never asks of it, LLD registers every architecture and Polly.
# With these defined already, half of LLVM stays out.
set(unused "#include <stdlib.h>\nvoid _Z18getPollyPluginInfov(void) { abort(); }\n")
foreach(architecture IN LISTS LLVM_TARGETS_TO_BUILD)
  if(NOT architecture IN_LIST architectures)
    foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
      string(APPEND unused "void LLVMInitialize${architecture}${part}(void) {}\n")
    endforeach()
  endif()
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/unused_llvm.c CONTENT "${unused}")
add_library(kiln_unused_llvm STATIC EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/unused_llvm.c)
# Polly's archives are another package, which then need not be installed.
set_property(TARGET LLVMExtensions PROPERTY INTERFACE_LINK_LIBRARIES LLVMSupport)

# LLD's own targets would bring the shared library with them, so its archives are named as files.
llvm_map_components_to_libnames(archives ${architectures} DebugInfoDWARF LTO Option Passes)
add_library(kiln_static_llvm INTERFACE)
target_link_libraries(kiln_static_llvm INTERFACE
  $<TARGET_FILE:lldELF> $<TARGET_FILE:lldCommon> ${archives} kiln_unused_llvm)

add_library(kiln_llvm INTERFACE)
target_link_libraries(kiln_llvm INTERFACE
  $<IF:$<BOOL:$<TARGET_PROPERTY:KILN_STATIC_LLVM>>,kiln_static_llvm,lldELF>)

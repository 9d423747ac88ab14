# The command that `make gpu-bundle` packs: `kiln` as KILN_LLVM=OFF builds it, from the objects at hand.
# With the cpu code generator's functions already defined, the linker takes nothing that calls LLVM.
add_executable(kiln_without_llvm EXCLUDE_FROM_ALL $<TARGET_OBJECTS:kiln> src/targets/cpu/without_llvm.cpp)
target_link_libraries(kiln_without_llvm PRIVATE kiln_cli)

# Other machines may lack libzip. Unlike a RUNPATH, an RPATH also finds what libzip needs.
set_target_properties(kiln_without_llvm PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib")
target_link_options(kiln_without_llvm PRIVATE -s LINKER:--as-needed,--disable-new-dtags)

cmake_minimum_required(VERSION 3.25)
project(kiln_cpp_example LANGUAGES CXX)

# Inside Kiln's own build, the target is there already.
if(NOT TARGET kiln::compiler)
  find_package(kiln 0.1 REQUIRED COMPONENTS compiler)
endif()

add_executable(kiln_authoring_example authoring.cpp)
target_link_libraries(kiln_authoring_example PRIVATE kiln::compiler)
set_target_properties(kiln_authoring_example PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

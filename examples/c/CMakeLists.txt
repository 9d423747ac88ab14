cmake_minimum_required(VERSION 3.25)
project(kiln_c_example LANGUAGES C)

find_package(kiln 0.1 REQUIRED)

add_executable(run_model run_model.c)
target_link_libraries(run_model PRIVATE kiln::runtime)

add_executable(generate generate.c)
target_link_libraries(generate PRIVATE kiln::runtime)

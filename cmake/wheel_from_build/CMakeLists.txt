# `make wheel` has scikit-build-core take this project for Kiln's, so that it packs what build/ holds
# already instead of compiling everything again.
cmake_minimum_required(VERSION 3.25)
project(kiln_wheel_from_build LANGUAGES NONE)

add_custom_target(kiln_wheel)
install(SCRIPT ${PROJECT_SOURCE_DIR}/../../build/cmake_install.cmake COMPONENT wheel)

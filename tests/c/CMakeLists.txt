# The examples with every warning an error, and the test of the C++ wrapper.
cmake_minimum_required(VERSION 3.16)
project(tenfold_tests C CXX)

set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
# CMake would otherwise treat the library's headers as the system's, and hide their warnings.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
add_subdirectory(../../examples/c examples)

add_executable(wrapper wrapper.cpp)
target_link_libraries(wrapper PRIVATE tenfold::tenfold)

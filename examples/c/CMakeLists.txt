cmake_minimum_required(VERSION 3.16)
project(tenfold_examples C CXX)

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)
add_subdirectory(../../crates/capi tenfold)

add_executable(totals totals.c)
add_executable(arrays arrays.cpp)
add_executable(model model.cpp)
foreach(program totals arrays model)
  target_link_libraries(${program} PRIVATE tenfold::tenfold)
endforeach()

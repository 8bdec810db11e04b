# Defines the target tenfold::tenfold, for add_subdirectory.
cmake_minimum_required(VERSION 3.16)

find_library(TENFOLD_LIBRARY tenfold HINTS "${CMAKE_CURRENT_LIST_DIR}/../../target/release")
if(NOT TENFOLD_LIBRARY)
  message(FATAL_ERROR "libtenfold is not built. Run `cargo build --release -p tenfold-capi`, "
                      "or give its path as -DTENFOLD_LIBRARY=...")
endif()

add_library(tenfold::tenfold SHARED IMPORTED GLOBAL)
set_target_properties(tenfold::tenfold PROPERTIES
  IMPORTED_LOCATION "${TENFOLD_LIBRARY}"
  # Cargo sets none, and programs would then name the library by its path at build time.
  IMPORTED_NO_SONAME TRUE
  INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}/include")

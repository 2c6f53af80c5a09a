find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE rankbind_core GTest::gmock_main rapidcheck)
target_compile_options(unit_tests PRIVATE -O0)  # They compile in half the time.
add_test(NAME unit COMMAND unit_tests)

foreach(name probe forbid_mempolicy)
  add_executable(${name} programs/${name}.c)
endforeach()

# The tests compile this with each MPI. Here it is only checked, and made known to clang-tidy.
find_package(MPI REQUIRED COMPONENTS C)
add_library(mpi_hello OBJECT programs/mpi_hello.c)
target_link_libraries(mpi_hello PRIVATE MPI::MPI_C)

add_library(nvml_stand_in SHARED stand_ins/nvml.cpp)
target_include_directories(nvml_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/libbind/src)
set_target_properties(nvml_stand_in PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_ins)

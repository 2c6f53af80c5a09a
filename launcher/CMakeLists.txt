file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /main.cpp$)

# libpmix is opened at run time, by the launches that need it.
pkg_check_modules(pmix pmix>=4.1)
if(pmix_FOUND)
  list(FILTER sources EXCLUDE REGEX /pmix_absent.cpp$)
  set_source_files_properties(wireup/pmix_library.cpp PROPERTIES
    COMPILE_DEFINITIONS RANKBIND_PMIX_DIRECTORY="${pmix_LIBDIR}")
else()
  message(WARNING "Without PMIx's headers, rankbind hands Open MPI programs over to mpirun.")
  list(FILTER sources EXCLUDE REGEX "/pmix_(job|library|server).cpp$")
endif()

add_library(rankbind_launcher STATIC ${sources})
target_include_directories(rankbind_launcher PUBLIC .)
target_include_directories(rankbind_launcher SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
target_link_libraries(rankbind_launcher PUBLIC rankbind_core PRIVATE CLI11::CLI11)

add_executable(rankbind main.cpp)
target_link_libraries(rankbind PRIVATE rankbind_launcher)
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS RANKBIND_VERSION="${PROJECT_VERSION}")

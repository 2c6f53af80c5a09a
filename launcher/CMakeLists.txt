file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

add_executable(rankbind ${sources})
target_include_directories(rankbind PRIVATE .)
# libpmix is opened at run time, by the launches that need it.
pkg_check_modules(pmix REQUIRED pmix>=4.1)
target_include_directories(rankbind SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
set_source_files_properties(wireup/pmix_library.cpp PROPERTIES
  COMPILE_DEFINITIONS RANKBIND_PMIX_DIRECTORY="${pmix_LIBDIR}")
target_link_libraries(rankbind PRIVATE rankbind_core CLI11::CLI11)
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS RANKBIND_VERSION="${PROJECT_VERSION}")

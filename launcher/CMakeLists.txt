file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

add_executable(rankbind ${sources})
target_include_directories(rankbind PRIVATE .)
target_link_libraries(rankbind PRIVATE rankbind_core CLI11::CLI11)
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS RANKBIND_VERSION="${PROJECT_VERSION}")

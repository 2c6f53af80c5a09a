file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)

add_library(rankbind_objects OBJECT ${sources})
unite_by_directory(rankbind_objects)
target_include_directories(rankbind_objects PUBLIC include src)
target_link_libraries(rankbind_objects
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE found::hwloc found::numa EXPAT::EXPAT)

# The cache holds what these files make of a machine, so any change to them must discard it.
file(GLOB readers src/discover/hwloc_* src/discover/saved_hardware.cpp src/model/vendors.*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${readers})
foreach(reader ${readers})
  file(READ ${reader} text)
  string(SHA1 reader_digest "${reader_digest}${text}")
endforeach()
set_source_files_properties(src/discover/saved_hardware.cpp PROPERTIES
  COMPILE_DEFINITIONS RANKBIND_READER_DIGEST="${reader_digest}")

# The program, the Python module and the tests link this, so they may use the headers in src/.
add_library(rankbind_core STATIC)
target_link_libraries(rankbind_core PUBLIC rankbind_objects)

add_library(rankbind_library SHARED)
add_library(rankbind::rankbind ALIAS rankbind_library)
target_link_libraries(rankbind_library PRIVATE rankbind_objects)
target_include_directories(rankbind_library INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(rankbind_library INTERFACE cxx_std_20)
target_link_options(rankbind_library PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rankbind_library PROPERTIES OUTPUT_NAME rankbind EXPORT_NAME rankbind
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

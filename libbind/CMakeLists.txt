file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)

# The program and the tests link this, so they may use the headers in src/.
add_library(rankbind_core STATIC ${sources})
target_include_directories(rankbind_core PUBLIC include src)
target_link_libraries(rankbind_core
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE PkgConfig::hwloc PkgConfig::numa EXPAT::EXPAT)

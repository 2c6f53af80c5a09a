file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|static_fmt).cpp$")

# libpmix is opened at run time, by the launches that need it.
pkg_check_modules(pmix pmix>=4.1)
if(pmix_FOUND)
  list(FILTER sources EXCLUDE REGEX /pmix_absent.cpp$)
  set_source_files_properties(wireup/pmix_library.cpp PROPERTIES
    COMPILE_DEFINITIONS RANKBIND_PMIX_DIRECTORY="${pmix_LIBDIR}")
else()
  message(WARNING "Without PMIx's headers, rankbind hands Open MPI programs over to mpirun.")
  list(FILTER sources EXCLUDE REGEX "/pmix_(namespace|library|server).cpp$")
endif()

add_library(rankbind_launcher STATIC ${sources})
unite_by_directory(rankbind_launcher)
target_include_directories(rankbind_launcher PUBLIC .)
target_include_directories(rankbind_launcher SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
target_link_libraries(rankbind_launcher PUBLIC rankbind_core PRIVATE CLI11::CLI11)

add_executable(rankbind main.cpp)
target_link_libraries(rankbind PRIVATE rankbind_launcher)
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS RANKBIND_VERSION="${PROJECT_VERSION}")

# Every wrapped rank starts this program, and loading shared libraries is a third of that.
function(link_with_if_possible flag)
  string(MAKE_C_IDENTIFIER "links_with${flag}" works)
  check_linker_flag(CXX "${flag};LINKER:--fatal-warnings" ${works})
  if(${works})
    target_link_options(rankbind PRIVATE ${flag})
  endif()
endfunction()

if(RANKBIND_STATIC_RUNTIME AND NOT RANKBIND_SANITIZE)
  include(CheckLinkerFlag)
  target_sources(rankbind PRIVATE static_fmt.cpp)
  target_link_options(rankbind PRIVATE LINKER:--as-needed,--gc-sections)
  foreach(flag -static-libstdc++ -static-libgcc LINKER:-z,pack-relative-relocs)
    link_with_if_possible(${flag})
  endforeach()
  # The shared libnuma also surveys every NUMA node as it loads. We use only its system calls.
  foreach(library ${numa_library} ${EXPAT_LIBRARIES})
    cmake_path(REPLACE_EXTENSION library .a)
    if(EXISTS ${library})
      target_link_libraries(rankbind PRIVATE rankbind_core ${library})
    endif()
  endforeach()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS binding.cpp gpus.cpp module.cpp planning.cpp)
target_compile_options(nanobind-static PRIVATE -w)  # It is not our code.
target_link_libraries(_core PRIVATE launcher_render libbind_api libbind_scheduler)
target_compile_definitions(_core PRIVATE RANKBIND_VERSION="${PROJECT_VERSION}")
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL,--gc-sections)

if(SKBUILD)
  install(TARGETS _core DESTINATION rankbind COMPONENT wheel)
  install(TARGETS rankbind DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
else()
  # PYTHONPATH=build/python then finds the whole package.
  set(package ${PROJECT_BINARY_DIR}/python/rankbind)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  foreach(name __init__ _binding _dask_cluster _options _planning _worker_start dask gpus scheduler)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/rankbind/${name}.py ${package}/${name}.py SYMBOLIC)
  endforeach()
endif()

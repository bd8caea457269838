# Nothing here links LAMMPS or MPI: the host supplies its symbols when it loads the plugin.
set(destination deltace/lammps_plugin)
set(pair_sources compute_response.cpp error_bars.cpp host_check.cpp pair_deltace.cpp responder.cpp)

function(add_plugin_library name file)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file} PREFIX "" SUFFIX .so)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE $<$<PLATFORM_ID:Darwin>:LINKER:-undefined,dynamic_lookup>)
  install(TARGETS ${name} DESTINATION ${destination})
endfunction()

# LAMMPS looks for names that end in plugin.so.
add_plugin_library(deltace_loader deltaceplugin loader.cpp)

# What `deltace plugin --build` needs to compile the pair style for another LAMMPS.
install(FILES ${pair_sources} entry.hpp error_bars.hpp host.hpp host_check.hpp keywords.hpp
  responder.hpp type_table.hpp $<TARGET_FILE:deltace_core> DESTINATION ${destination}/source)
install(DIRECTORY no_mpi ../core/include/deltace DESTINATION ${destination}/source)

# Importing the lammps package would run other packages' plugin hooks.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
    "from importlib.metadata import distribution as d; print(d('lammps').locate_file('lammps'))"
  OUTPUT_VARIABLE lammps_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(lammps_package AND EXISTS "${lammps_package}/include/lammps/pair.h")
  add_plugin_library(deltace_pair libdeltace_pair ${pair_sources})
  target_include_directories(deltace_pair SYSTEM PRIVATE no_mpi "${lammps_package}/include/lammps")
  target_link_libraries(deltace_pair PRIVATE deltace_core)
else()
  message(STATUS "No LAMMPS headers: the pair style is left to `deltace plugin --build`")
endif()

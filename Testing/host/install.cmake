# cmake -DSOURCE=... -DDESTINATION=... -P install.cmake
# Runs the extension's own CMake files with stand-ins for Slicer's build system. Like Slicer's macro, the stand-in puts
# each listed file, and no other, under one folder at its relative path.
cmake_minimum_required(VERSION 3.20)

function(cmake_minimum_required)
endfunction()

function(project)
endfunction()

macro(find_package)
  set(Slicer_USE_FILE ${CMAKE_ROOT}/Modules/CMakePrintHelpers.cmake)
  set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
  set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
endmacro()

function(add_subdirectory name)
  set(CMAKE_CURRENT_SOURCE_DIR ${SOURCE}/${name})
  include(${CMAKE_CURRENT_SOURCE_DIR}/CMakeLists.txt)
endfunction()

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(path ${MODULE_SCRIPTS} ${MODULE_RESOURCES})
    if(EXISTS ${DESTINATION}/${path})
      message(FATAL_ERROR "Two modules install ${path}")
    endif()
    get_filename_component(folder ${DESTINATION}/${path} DIRECTORY)
    file(COPY ${CMAKE_CURRENT_SOURCE_DIR}/${path} DESTINATION ${folder})
  endforeach()
endfunction()

set(CMAKE_CURRENT_SOURCE_DIR ${SOURCE})
include(${SOURCE}/CMakeLists.txt)

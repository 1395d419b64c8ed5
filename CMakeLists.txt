cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(EchoTrack)

# Before publishing, replace OWNER here and in Resources/EchoTrack.json. The catalogue's checker expands no variable.
set(EXTENSION_HOMEPAGE "https://github.com/OWNER/SlicerEchoTrack")
set(EXTENSION_CONTRIBUTORS "The EchoTrack contributors")
set(EXTENSION_DESCRIPTION "Tracks the fetal heart in 2D ultrasound and the aortic valve's hinges in 4D transoesophageal echo. For research only.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/OWNER/SlicerEchoTrack/main/Resources/EchoTrack.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/OWNER/SlicerEchoTrack/main/Resources/Screenshots/fetal-panel.png https://raw.githubusercontent.com/OWNER/SlicerEchoTrack/main/Resources/Screenshots/tee-panel.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# The library lands beside the two modules, where both can import it.
file(GLOB_RECURSE LIBRARY_SCRIPTS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/echotrack/*.py)
file(GLOB_RECURSE LIBRARY_DATA RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/echotrack/*)
list(FILTER LIBRARY_DATA EXCLUDE REGEX "\\.py$|/__pycache__/")
# The panels' Tutorial button shows the manual.
file(GLOB_RECURSE MANUAL RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/docs/* ${CMAKE_CURRENT_SOURCE_DIR}/Resources/Screenshots/*)
slicerMacroBuildScriptedModule(
  NAME EchoTrackLibrary
  SCRIPTS ${LIBRARY_SCRIPTS}
  RESOURCES ${LIBRARY_DATA} ${MANUAL} Resources/EchoTrackRequirements.txt
  )

add_subdirectory(FetalHeartTracker)
add_subdirectory(TEEAnatomyTracker)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})

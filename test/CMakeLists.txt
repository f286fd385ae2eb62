pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
  message(STATUS "cmocka was not found, so the unit tests will not be built")
  return()
endif()

# Each unit/test_*.c is a program. It may include a folder's own headers as "FOLDER/name.h".
file(GLOB UNIT_TESTS CONFIGURE_DEPENDS unit/test_*.c)
if(NOT XEN_FOUND)
  list(FILTER UNIT_TESTS EXCLUDE REGEX "/test_xen_[^/]*$")
endif()
foreach(source ${UNIT_TESTS})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src
    ${PROJECT_SOURCE_DIR}/src/symbolize ${PROJECT_SOURCE_DIR}/src/xen)
  target_link_libraries(${name} xprof_report xprof_recorder xprof_import xprof_collector xprof_xen
    PkgConfig::CMOCKA)
  target_compile_options(${name} PRIVATE -Wno-unused-parameter)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

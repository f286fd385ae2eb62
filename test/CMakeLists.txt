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
# These have x86's machine code, and its vCPUs.
if(NOT HOST_ARCH STREQUAL "x86_64")
  list(FILTER UNIT_TESTS EXCLUDE REGEX "/test_(hypercalls|xen_poller)\\.c$")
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
  if(CMAKE_CROSSCOMPILING_EMULATOR)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT XPROF_EMULATED=1)
  endif()
endforeach()

# What shares memory by whole pages, once more with the largest that arm64 has.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  foreach(name test_live test_growth test_perf_rings)
    add_test(NAME ${name}_64k COMMAND ${name})
    set_tests_properties(${name}_64k PROPERTIES ENVIRONMENT "XPROF_EMULATED=1;QEMU_PAGESIZE=65536")
  endforeach()
endif()

# With XPROF_BUILD at this folder, the tests of commands that only read run under the emulator.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/emulated/xprof
    CONTENT "#!/bin/sh\nexec '${emulator}' '$<TARGET_FILE:xprof>' \"$@\"\n"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endif()

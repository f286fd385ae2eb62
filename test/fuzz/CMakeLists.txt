# Each fuzz_*.c is a libFuzzer program. test_fuzz.py gives them their seeds.
file(GLOB FUZZERS CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${FUZZERS})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src
    ${PROJECT_SOURCE_DIR}/src/symbolize)
  target_link_libraries(${name} xprof_report xprof_recorder xprof_import)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()

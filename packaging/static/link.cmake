# Links xprof's objects with the archives of every library that they use, into one file.

set(STATIC_NAMES ${XEN_STATIC_LIBRARIES} ${ELF_STATIC_LIBRARIES} ${UNPACK_STATIC_LIBRARIES}
  ${XXHASH_STATIC_LIBRARIES} ${PRIVILEGE_STATIC_LIBRARIES} iberty capstone pfm m c)
list(REMOVE_DUPLICATES STATIC_NAMES)
foreach(name ${STATIC_NAMES})
  find_library(ARCHIVE_${name} lib${name}.a HINTS ${XEN_STATIC_LIBRARY_DIRS})
  mark_as_advanced(ARCHIVE_${name})
  if(ARCHIVE_${name})
    list(APPEND STATIC_ARCHIVES ${ARCHIVE_${name}})
  else()
    list(APPEND MISSING_ARCHIVES lib${name}.a)
  endif()
endforeach()

function(link_statically program)
  # Not by the folders' targets, which would bring their shared libraries.
  foreach(folder ${FOLDERS})
    list(APPEND own $<TARGET_FILE:${folder}>)
  endforeach()
  add_dependencies(${program} ${FOLDERS})
  target_sources(${program} PRIVATE packaging/static/linked_libraries.c)
  target_link_libraries(${program} PRIVATE xprof_options
    -Wl,--start-group ${own} ${STATIC_ARCHIVES} -Wl,--end-group)

  # The linker warns of each call that would need a shared library after all, such as getpwuid.
  target_link_options(${program} PRIVATE -static-pie ${EXPORTS}
    LINKER:--gc-sections,--strip-debug,--fatal-warnings,-z,relro,-z,now)
  if(HOST_ARCH STREQUAL "x86_64") # binutils 2.40 cannot do it for arm64
    target_link_options(${program} PRIVATE LINKER:-z,pack-relative-relocs)
  endif()

  # Capstone's decoders for machines that Xen does not run on are 4 MB, and are never asked for.
  foreach(machine ARM EVM M680X M68K Mips PPC Sparc SystemZ TMS320C64x XCore)
    target_link_options(${program} PRIVATE
      LINKER:--defsym=${machine}_global_init=abort,--defsym=${machine}_option=abort)
  endforeach()
endfunction()

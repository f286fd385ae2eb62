# The unit names the program by its full path, which cmake --install --prefix settles only then.
install(CODE "
  set(CMAKE_INSTALL_FULL_BINDIR [[${CMAKE_INSTALL_BINDIR}]])
  if(NOT IS_ABSOLUTE \"\${CMAKE_INSTALL_FULL_BINDIR}\")
    get_filename_component(CMAKE_INSTALL_FULL_BINDIR
      \"\${CMAKE_INSTALL_PREFIX}/\${CMAKE_INSTALL_FULL_BINDIR}\" ABSOLUTE)
  endif()
  string(REGEX REPLACE \".*/_CPack_Packages/.*/usr/\" /usr/ CMAKE_INSTALL_FULL_BINDIR
    \"\${CMAKE_INSTALL_FULL_BINDIR}\")
  configure_file([[${CMAKE_CURRENT_SOURCE_DIR}/xprof.service.in]]
    [[${CMAKE_CURRENT_BINARY_DIR}/xprof.service]] @ONLY)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/xprof.service DESTINATION lib/systemd/system)

# Installing must not touch anything outside the prefix, or replace someone's settings. So only a
# package puts the file in /etc, and its manager keeps changes.
install(FILES xprof.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/xprof)
install(FILES xprof.conf DESTINATION /etc COMPONENT settings EXCLUDE_FROM_ALL)
install(FILES xprof.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  RENAME xprof)
install(FILES _xprof DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions) # Debian's
install(FILES _xprof DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md
  ${PROJECT_SOURCE_DIR}/SECURITY.md ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

# OProfile's names are links in a folder of their own, so that they never clash with a real
# OProfile. The build folder has the same ones, in compat.
set(COMPAT_DIR ${CMAKE_INSTALL_LIBEXECDIR}/xprof/compat)
file(RELATIVE_PATH PROGRAM_FROM_COMPAT
  ${CMAKE_INSTALL_FULL_LIBEXECDIR}/xprof/compat ${CMAKE_INSTALL_FULL_BINDIR}/xprof)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/compat ${CMAKE_CURRENT_BINARY_DIR}/compat)
foreach(name opcontrol opreport opannotate oparchive operf ocount)
  file(CREATE_LINK ../xprof ${PROJECT_BINARY_DIR}/compat/${name} SYMBOLIC)
  file(CREATE_LINK ${PROGRAM_FROM_COMPAT} ${CMAKE_CURRENT_BINARY_DIR}/compat/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/compat/ DESTINATION ${COMPAT_DIR})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The xprof maintainers")
set(CPACK_PACKAGE_DESCRIPTION
  "Samples the host and, in a Xen dom0, the hypervisor and its guests, with\nnothing installed in them.")
set(CPACK_PACKAGING_INSTALL_PREFIX /usr)
set(CPACK_INSTALL_CMAKE_PROJECTS
  "${PROJECT_BINARY_DIR};xprof;Unspecified;/" "${PROJECT_BINARY_DIR};xprof;settings;/")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/conffiles
  ${CMAKE_CURRENT_SOURCE_DIR}/postinst ${CMAKE_CURRENT_SOURCE_DIR}/prerm)

# Either tool would take the machine that it runs on.
if(HOST_ARCH STREQUAL "aarch64")
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
  set(CPACK_RPM_PACKAGE_ARCHITECTURE aarch64)
endif()

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /etc/xprof.conf")
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/postinst)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/prerm)
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
  /usr/libexec /usr/lib/systemd /usr/lib/systemd/system /usr/share/man /usr/share/man/man1
  /usr/share/bash-completion /usr/share/bash-completion/completions /usr/share/zsh
  /usr/share/zsh/site-functions)
# What CentOS 7's rpm 4.11 can read, and Fedora's still accepts, whichever rpm builds it.
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _binary_payload w6.xzdio
%define _binary_filedigest_algorithm 8
%define _rpmformat 4
%define _build_id_links none")

if(XPROF_STATIC)
  # Only for packages: it needs dpkg, and the licences ask for notices only of those who distribute.
  install(CODE "execute_process(COMMAND [[${CMAKE_CURRENT_SOURCE_DIR}/notices]]
    [[${CMAKE_SYSROOT}/]] [[${CMAKE_C_COMPILER}]] ${STATIC_ARCHIVES}
    OUTPUT_FILE [[${CMAKE_CURRENT_BINARY_DIR}/NOTICES]] RESULT_VARIABLE status)
    if(status)
      message(FATAL_ERROR \"The licence notices could not be collected\")
    endif()" COMPONENT notices EXCLUDE_FROM_ALL)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/NOTICES DESTINATION ${CMAKE_INSTALL_DOCDIR}
    COMPONENT notices EXCLUDE_FROM_ALL)
  list(APPEND CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};xprof;notices;/")
  # Not %doc, which an install without documentation would leave out.
  list(APPEND CPACK_RPM_USER_FILELIST "%license /usr/${CMAKE_INSTALL_DOCDIR}/NOTICES")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS curl)
  set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "curl, libcapstone4, libpfm4")
endif()
include(CPack)

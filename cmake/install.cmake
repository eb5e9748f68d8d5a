# What `cmake --install` gives: the headers, the library, the command, a pkg-config file and a CMake package.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/wgnn)

install(TARGETS wgnn EXPORT wgnn INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET wgnn_ort)
  install(TARGETS wgnn_ort DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY include/wgnn TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT wgnn FILE wgnnTargets.cmake NAMESPACE wgnn:: DESTINATION ${package_dir})
write_basic_package_version_file(wgnnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/wgnnConfigVersion.cmake DESTINATION ${package_dir})

# Paths are relative to the installed files, so that --prefix works and the tree can be moved.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
configure_file(cmake/wgnn.pc.in wgnn.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/wgnn.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# An application that passes its own WGPUDevice has to use the very wgpu-native that the library does.
if(WGNN_WEBGPU)
  find_file(WEBGPU_HEADER webgpu.h HINTS ${WGPU_INCLUDE_DIR} PATH_SUFFIXES webgpu-headers webgpu REQUIRED)
  install(FILES ${WEBGPU_HEADER} ${WGPU_INCLUDE_DIR}/wgpu.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/wgnn/webgpu)
  get_filename_component(wgpu_folder ${WGPU_LIBRARY} DIRECTORY)
  set(wgpu_name wgpu_native)
  if(WGNN_PYTHON)
    set(wgpu_folder "\${libdir}/wgnn")
    set(wgpu_name wgnn-wgpu_native)
  endif()
  configure_file(cmake/wgnn-webgpu.pc.in wgnn-webgpu.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/wgnn-webgpu.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
configure_file(cmake/wgnnConfig.cmake.in wgnnConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/wgnnConfig.cmake DESTINATION ${package_dir})

set(bundled_command "")
if(TARGET wgnn_cli)
  set_target_properties(wgnn_cli PROPERTIES INSTALL_RPATH "${origin}/${bin_to_lib}")
  install(TARGETS wgnn_cli)
  set(bundled_command "--bin \"${CMAKE_INSTALL_BINDIR}\"")
endif()

# A build by `make` links to libraries in the checkout, so the installed copy gets its own.
if(WGNN_PYTHON)
  install(CODE "execute_process(
    COMMAND \"${WGNN_PYTHON}\" \"${PROJECT_SOURCE_DIR}/scripts/bundle.py\" --build \"${PROJECT_BINARY_DIR}\"
            --prefix \"\${CMAKE_INSTALL_PREFIX}\" --lib \"${CMAKE_INSTALL_LIBDIR}\" --doc \"${CMAKE_INSTALL_DOCDIR}\"
            ${bundled_command}
    COMMAND_ERROR_IS_FATAL ANY)")
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS walsift walsift_api)
install(PROGRAMS tools/walsift-pgbackrest-get TYPE BIN)
install(DIRECTORY lib/include/walsift TYPE INCLUDE)
install(FILES README.md CHANGELOG.md OPTIONAL TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs examples TYPE DOC)

# The program writes its own man pages and completion, so they always agree with it.
set(manuals "${PROJECT_BINARY_DIR}/manuals")
install(CODE "execute_process(COMMAND \"$<TARGET_FILE:walsift>\" --write-manuals \"${manuals}\"
                              COMMAND_ERROR_IS_FATAL ANY)
              file(GLOB pages \"${manuals}/man/man1/*.1\")
              execute_process(COMMAND gzip --force --best --no-name \${pages} COMMAND_ERROR_IS_FATAL ANY)")
install(DIRECTORY "${manuals}/man/" TYPE MAN)
install(DIRECTORY "${manuals}/bash-completion" TYPE DATA)
# Under /usr, Debian's zsh looks in a folder of another name.
install(CODE [[set(zsh_folder site-functions)
               if(CMAKE_INSTALL_PREFIX MATCHES "/usr/?$")
                 set(zsh_folder vendor-completions)
               endif()]])
install(FILES "${manuals}/zsh/site-functions/_walsift" DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/\${zsh_folder}")

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/walsift")
configure_package_config_file(cmake/walsift-config.cmake.in walsift-config.cmake
                              INSTALL_DESTINATION "${package_folder}"
                              PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(walsift-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/walsift-config.cmake" "${PROJECT_BINARY_DIR}/walsift-config-version.cmake"
        DESTINATION "${package_folder}")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The walsift developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "turns PostgreSQL WAL archives into answers and analytics tables")
set(CPACK_PACKAGE_DESCRIPTION "It reads the WAL of PostgreSQL 12 to 19 with no server running: as records, as
committed rows, or as tables for ClickHouse and Parquet. It also finds damage
in an archive, and the transaction that deleted rows.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS tzdata)
include(CPack)

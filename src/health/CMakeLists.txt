culprit_folder(health USES ${CMAKE_DL_LIBS} Threads::Threads m)

configure_file(inspect_python.py ${PROJECT_BINARY_DIR}/${CULPRIT_LIBEXEC}/ COPYONLY)
install(FILES inspect_python.py DESTINATION ${CULPRIT_LIBEXEC})

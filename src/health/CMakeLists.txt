culprit_folder(health USES ${CMAKE_DL_LIBS} Threads::Threads m)

if(NOT IS_DIRECTORY ${PROJECT_BINARY_DIR}/${CULPRIT_LIBEXEC})
  file(REMOVE ${PROJECT_BINARY_DIR}/${CULPRIT_LIBEXEC})
endif()
configure_file(inspect_python.py ${PROJECT_BINARY_DIR}/${CULPRIT_LIBEXEC}/inspect_python.py
               COPYONLY)
install(FILES inspect_python.py DESTINATION ${CULPRIT_LIBEXEC})

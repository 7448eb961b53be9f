culprit_folder(health USES ${CMAKE_DL_LIBS} Threads::Threads)

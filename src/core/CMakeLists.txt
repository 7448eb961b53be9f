culprit_folder(core USES m)
target_include_directories(culprit_core PUBLIC ${PROJECT_SOURCE_DIR}/include)

culprit_folder(plan USES culprit_catalog PkgConfig::YAML Iconv::Iconv m)
configure_file(floors.yaml ${PROJECT_BINARY_DIR}/${CULPRIT_SHARE}/floors.yaml COPYONLY)
install(FILES floors.yaml DESTINATION ${CULPRIT_SHARE})

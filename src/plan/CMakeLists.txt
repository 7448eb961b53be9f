culprit_folder(plan USES culprit_catalog PkgConfig::YAML)

culprit_folder(report USES PkgConfig::JANSSON)

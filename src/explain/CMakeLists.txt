culprit_folder(explain USES culprit_plan PkgConfig::PCRE2)

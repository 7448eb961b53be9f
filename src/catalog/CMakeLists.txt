culprit_folder(catalog USES PkgConfig::PCRE2)

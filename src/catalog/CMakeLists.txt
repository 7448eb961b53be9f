culprit_folder(catalog)

culprit_folder(blame)

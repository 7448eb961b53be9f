culprit_folder(cluster)

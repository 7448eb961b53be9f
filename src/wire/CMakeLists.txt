culprit_folder(wire)

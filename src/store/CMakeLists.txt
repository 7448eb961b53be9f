culprit_folder(store USES HDF5::HDF5)

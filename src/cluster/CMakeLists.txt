culprit_folder(cluster EXCEPT process/tether.c USES
  culprit_blame culprit_catalog culprit_health culprit_plan culprit_store culprit_wire
  MPI::MPI_C PkgConfig::HWLOC)
culprit_helper_program(culprit-tether process/tether.c)

#!/usr/bin/env bash
# Runs a plan on every GPU of the allocation, and prints the commands that drain the blamed nodes.
#
# usage:   sbatch --nodes=N --gpus-per-node=G mpi_launch/slurm.sbatch [PLAN] [OPTIONS of launch]
# example: sbatch --nodelist='gpu[01-64]' --gpus-per-node=8 mpi_launch/slurm.sbatch acceptance
#
# CULPRIT names the program if it is not on the PATH. For burn-in, add a longer --time.
#SBATCH --job-name=culprit
#SBATCH --output=culprit-%j.log
#SBATCH --exclusive
#SBATCH --time=90
# Without this, Slurm ends the job when one node fails, and the others go untested.
#SBATCH --no-kill
set -euo pipefail
culprit=${CULPRIT:-culprit}
file=culprit-$SLURM_JOB_ID.h5

verdict=0
"$culprit" launch --launcher srun -o "$file" "$@" || verdict=$?
if ((verdict == 1)); then
    "$culprit" report "$file" --format slurm || (($? != 2))
fi
exit "$verdict"

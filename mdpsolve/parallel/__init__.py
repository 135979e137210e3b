"""Work that outgrows one process or one run: processes, MPI ranks and checkpoints."""

"""Finds a matrix's largest eigenvalue by power iteration. Each rank holds some of the rows."""

import numpy as np  # type: ignore[import-not-found]
from mpi4py import MPI  # type: ignore[import-not-found]

ORDER = 200

world = MPI.COMM_WORLD
rows = np.array_split(np.ones((ORDER, ORDER)) + np.eye(ORDER), world.size)[world.rank]
vector = world.bcast(np.random.default_rng(1).random(ORDER) if world.rank == 0 else None)
for _ in range(20):
    world.Allgather(rows @ (vector / np.linalg.norm(vector)), vector)

file = MPI.File.Open(world, "vector.bin", MPI.MODE_CREATE | MPI.MODE_WRONLY)
part = np.array_split(vector, world.size)[world.rank]
file.Write_at_all(world.rank * part.nbytes, part)
file.Close()
if world.rank == 0:
    print(f"{world.size} ranks: largest eigenvalue {np.linalg.norm(vector):.6f}")

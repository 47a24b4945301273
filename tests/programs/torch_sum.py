"""Prints "RANK HOST CPUS SUM THREADS", and stays until the file argv[1] exists."""

import os
import socket
import sys
import time
from pathlib import Path

import torch  # type: ignore[import-not-found]
import torch.distributed as dist  # type: ignore[import-not-found]

dist.init_process_group("gloo")
total = torch.tensor([(dist.get_rank() + 1) * int(sys.argv[2])])
dist.all_reduce(total)
cpus = os.environ["PIN_CPUS"]
print(f"{dist.get_rank()} {socket.gethostname()} {cpus} {total.item()} {torch.get_num_threads()}")
while not Path(sys.argv[1]).exists():
    time.sleep(0.05)
dist.barrier()

"""Prints the files of a folder that torchfrtrace takes for ranks."""

import sys
from argparse import Namespace

from torch.distributed.flight_recorder.components.loader import read_dir

print(*read_dir(Namespace(trace_dir=sys.argv[1], prefix=None))[0])

"""Kill the daemon at random while incidents come and go and receivers misbehave, then count what was lost."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from tests.soak.killing import soak

parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
parser.add_argument("--seed", type=int, default=1, help="picks the moments and the faults (default: 1)")
parser.add_argument("--kills", type=int, default=200, help="default: 200")
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="sysevent-soak-"))
outcome = soak(folder, options.seed, options.kills)
sys.stdout.write(f"{outcome}\n")
if outcome.faults or not outcome.world.incidents:
    sys.exit(f"Failed, or saw no incident. The log and the database are in {folder}")
shutil.rmtree(folder)

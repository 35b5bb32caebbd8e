"""`make bench`: each benchmark in a process of its own. `python -m benchmarks rules pages` runs only some."""

import subprocess
import sys

BENCHMARKS = ("reading", "rules", "daemon", "pages", "analyze", "backfill", "report")

missed = []
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        missed.append(name)
sys.exit(f"\nA target was missed in: {', '.join(missed)}" if missed else 0)

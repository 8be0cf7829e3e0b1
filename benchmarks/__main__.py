"""Every speed figure, as one table: python -m benchmarks [--quick] [PART ...]"""

import argparse
from importlib import import_module

from benchmarks.measuring import print_table

PARTS = ("worker", "similarity", "filling", "centroid", "reading", "worker_scale", "web")

parser = argparse.ArgumentParser("python -m benchmarks", description=f"Parts: {', '.join(PARTS)}")
parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
parser.add_argument("--quick", action="store_true", help="small inputs, to see that all runs")
arguments = parser.parse_args()
if unknown := {*arguments.parts} - {*PARTS}:
    parser.error(f"no part is named {', '.join(sorted(unknown))}")
modules = (import_module(f"benchmarks.{part}") for part in arguments.parts or PARTS)
print_table(row for module in modules for row in module.measure(arguments.quick))

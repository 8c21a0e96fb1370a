import sys

from lineal.cli import run

sys.exit(run())

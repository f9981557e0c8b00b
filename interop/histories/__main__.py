import sys

from interop.histories.lockstep import differing_traces
from interop.traces.report import main

sys.exit(main(__package__, differing_traces))

import sys

from interop.traces.lockstep import differing_traces
from interop.traces.report import main

sys.exit(main(__package__, differing_traces))

import gc
import os

# The tests run on two processes, which must not each start a thread for every core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

# Compiling makes many objects, and the default setting spends a fifth of the time in seeking garbage among them.
gc.set_threshold(200_000)

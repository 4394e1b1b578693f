import os

import hypothesis

# Results are byte-identical only with equal thread counts, and `make test` runs one test on each core.
os.environ["OMP_NUM_THREADS"] = "1"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
hypothesis.settings.load_profile("seeded")

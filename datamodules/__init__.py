"""From files to batches: readers give records, a Source checks and splits them, and a DataModule batches them."""

import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Or importing albumentations asks the network for a newer version.

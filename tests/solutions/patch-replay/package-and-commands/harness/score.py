import logging
import sys

from hashing import manifest

first, *others = map(manifest, sys.argv[1:])
differing = {name for other in others for name, _ in first.items() ^ other.items()}
for name in sorted(differing):
    logging.error("%r is not the same everywhere", name)
sys.exit(3 if differing else 0)

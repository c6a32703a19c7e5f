import filecmp
import json
import os
import sys

roots = sys.argv[1:]
names = {
    os.path.relpath(f"{top}/{f}", root) for root in roots for top, _, files in os.walk(root) for f in files
}
bad = set()
for other in roots[1:]:
    _, unequal, absent = filecmp.cmpfiles(roots[0], other, names, shallow=False)
    bad.update(unequal, absent)
print(json.dumps({"score": 1 - len(bad) / len(names), "differs": sorted(bad)}))
sys.exit(bool(bad))

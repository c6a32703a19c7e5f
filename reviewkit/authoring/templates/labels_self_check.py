"""Checks that predictions.csv can be scored. Run it with: python self_check.py"""

import json
import sys
from pathlib import Path

from reviewkit.graders.predictions import BadTable, Columns, read_table

COLUMNS = Columns(**json.loads("@COLUMNS@"))


def main() -> int:
    here = Path(__file__).resolve().parent
    ids = {row[0] for row in read_table((here / "predictions-template.csv").read_bytes()).rows.values()}
    sent = sorted(here.glob("predictions.csv*"))
    if not sent:
        print("There is no predictions.csv yet.")
        return 1
    try:
        COLUMNS.read(sent[0].read_bytes(), ids)
    except BadTable as fault:
        print(fault)
        return 1
    print(f"{sent[0].name} has a prediction for each of the {len(ids)} ids.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

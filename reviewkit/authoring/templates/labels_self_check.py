"""Checks that predictions.csv can be scored. Run it with: python self_check.py"""

import json
import sys
from pathlib import Path

from reviewkit.graders.predictions import Columns, table_with
from reviewkit.tables import BadTable, unpacked

COLUMNS = Columns(**json.loads("@COLUMNS@"))


def text_of(path: Path) -> str:
    data = unpacked(path.read_bytes())
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise BadTable(f"{path.name} is not Unicode.", "Save it as UTF-8 to check it here.") from None


def main() -> int:
    here = Path(__file__).resolve().parent
    ids = {row[0] for row in table_with(text_of(here / "predictions-template.csv")).rows.values()}
    sent = sorted(here.glob("predictions.csv*"))
    if not sent:
        print("There is no predictions.csv yet.")
        return 1
    try:
        COLUMNS.read(text_of(sent[0]), ids)
    except BadTable as fault:
        print(fault)
        return 1
    print(f"{sent[0].name} has a prediction for each of the {len(ids)} ids.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

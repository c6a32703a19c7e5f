"""What a packet's `setup` makes, stored for the copies that have no checks.py to run."""

import base64

from reviewkit.cohort.cohort import Cohort
from reviewkit.files import Tree, decode
from reviewkit.leaks import find_credentials
from reviewkit.prepare.submission import run_setup
from reviewkit.records import Record

_MOST_BYTES = 50 << 20


class Prepared(Record):
    files: dict[str, str] | None
    """In base64. None if they are too large, or may not leave `sealed/`."""

    def tree(self) -> Tree:
        return {name: base64.b64decode(text) for name, text in (self.files or {}).items()}


def store_prepared(cohort: Cohort) -> None:
    """Store the files for the cohort's packet, unless they are there."""
    path = cohort.layout.prepared(cohort.settings.packet_pin)
    if cohort.settings.language is None or Prepared.load_if_whole(path):
        return
    materials = cohort.sealed.materials
    files = run_setup(materials.packet, cohort.settings.runtime_major)
    sealed = {data for data in materials.packet.sealed_files.values() if data.strip()}

    def is_secret(name: str, data: bytes) -> bool:
        text = f"{name}\n{decode(data)}"
        return data in sealed or materials.seal.holds(text) or bool(find_credentials(text))

    fit = sum(map(len, files.values())) <= _MOST_BYTES and not any(map(is_secret, files, files.values()))
    encoded = {name: base64.b64encode(data).decode() for name, data in files.items()} if fit else None
    Prepared(files=encoded).save(path)

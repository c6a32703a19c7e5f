"""Refs in git's reftable format. A git before 2.45 cannot read them, and dulwich loses some."""

import io
from collections.abc import Iterator

_LONGEST_NAME = 4096


def read_reftable(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each name with what its file would hold: an id in hex, `ref: TARGET`, or nothing if it was deleted.

    A damaged table raises ValueError or IndexError.
    """
    if data[:5] not in (b"REFT\1", b"REFT\2"):
        raise ValueError("It is no reftable.")
    id_size = 32 if data[4] == 2 and data[24:28] == b"s256" else 20
    table, start = io.BytesIO(data), 0  # The first block's length counts the file's header.
    table.seek(24 if data[4] == 1 else 28)
    while table.read(1) == b"r":
        end = start + int.from_bytes(table.read(3))
        if not table.tell() < end < len(data):
            raise ValueError("A block is cut short.")
        restarts, name = int.from_bytes(data[end - 2 : end]), b""
        while table.tell() < end - 2 - 3 * restarts:
            shared, (size, kind) = _number(table), divmod(_number(table), 8)
            if shared + size > _LONGEST_NAME or kind > 3:
                raise ValueError("A record is malformed.")
            name = name[:shared] + table.read(size)
            _number(table)  # When it was written.
            if kind == 3:
                yield name, b"ref: " + table.read(_number(table))
            else:  # A tag has a second id, of the commit that it names.
                yield name, table.read(kind * id_size)[:id_size].hex().encode()
        start = end
        while data[start] == 0:  # Blocks may be padded.
            start += 1
        table.seek(start)


def _number(table: io.BytesIO) -> int:
    value = -1
    for _ in range(8):
        byte = table.read(1)[0]
        value = (value + 1) << 7 | byte & 0x7F
        if byte < 0x80:
            return value
    raise ValueError("A number is too long.")

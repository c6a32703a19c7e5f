"""Where two submissions match, as ranges of lines."""

from reviewkit.cohort.similar import Passage
from reviewkit.extras.similarity.fingerprints import Fingerprint

_MOST_PASSAGES = 12


def find_passages(one: Fingerprint, other: Fingerprint) -> list[Passage]:
    """The longest stretches of shared hashes that lie together in both submissions."""
    theirs = dict(zip(other.hashes, zip(other.files, other.firsts, other.lasts, strict=True), strict=True))
    ours = zip(one.hashes, one.files, one.firsts, one.lasts, strict=True)
    shared = sorted({(*place, *theirs[value]) for value, *place in ours if value in theirs})
    stretches: list[dict[str, int]] = []
    for place in shared:
        piece = dict(zip(Passage.model_fields, place, strict=True))
        if stretch := next((each for each in stretches[-4:] if _continues(each, piece)), None):
            stretch["last"] = max(stretch["last"], piece["last"])
            stretch["other_first"] = min(stretch["other_first"], piece["other_first"])
            stretch["other_last"] = max(stretch["other_last"], piece["other_last"])
        else:
            stretches.append(piece)
    longest = sorted(stretches, key=lambda each: each["first"] - each["last"])[:_MOST_PASSAGES]
    return [Passage(**each) for each in sorted(longest, key=lambda each: (each["file"], each["first"]))]


def _continues(stretch: dict[str, int], piece: dict[str, int]) -> bool:
    gap = 4
    return (
        (stretch["file"], stretch["other_file"]) == (piece["file"], piece["other_file"])
        and piece["first"] <= stretch["last"] + gap
        and stretch["other_first"] - gap <= piece["other_first"] <= stretch["other_last"] + gap
    )

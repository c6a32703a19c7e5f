"""`packet new --manual`: a document that only people judge."""

from reviewkit.authoring.scaffold import grading_note, scaffold
from reviewkit.files import StrPath
from reviewkit.packet.packet import Packet

_DOCUMENTS = "pdf docx odt doc rtf pptx xlsx ipynb md html txt png jpg jpeg"
_CRITERIA = {
    "substance": "The work answers what was asked, and is right.",
    "reasoning": "Choices are explained, with their costs and the alternatives.",
    "clarity": "A colleague could follow it and act on it.",
}


def new_manual_packet(folder: StrPath) -> Packet:
    """Make a packet for a document that only people judge, with a rubric to edit."""
    scale = {0: "Missing", 1: "Weak", 2: "Good", 3: "Excellent"}
    return scaffold(
        folder,
        {
            "pass_mark": 6,
            "questions": ["What would you ask the candidate about this work?"],
            "entry": {"any_of": [f"*.{ending}" for ending in _DOCUMENTS.split()]},
            "check": [
                {"id": id, "points": 3, "manual": True, "claim": claim, "scale": scale}
                for id, claim in _CRITERIA.items()
            ],
        },
        [
            "Send back one document, such as a PDF, a Word file, a Markdown file or a notebook.",
            "## Rubric",
            "People mark each of these from 0 to 3.",
            "\n".join(f"- `{id}`: {claim}" for id, claim in _CRITERIA.items()),
        ],
        grading_note(
            "Read your document once more against the rubric in `prompt.md`, and leave your name out of it."
        ),
    )

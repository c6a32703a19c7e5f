"""Building a submission's Dockerfile once, and keeping the image's files for the sandbox to run."""

from pathlib import Path

from reviewkit.files import Tree
from reviewkit.pins import digest_json, digest_tree
from reviewkit.prepare.images.builder import Builder, ImageNotBuilt, NoBuilderError
from reviewkit.prepare.images.dockerfile import context_of
from reviewkit.prepare.images.store import BuildRecord, ImageStore
from reviewkit.sandbox.image import Image

__all__ = ["WHAT_A_BUILD_CAN_REACH", "Image", "ImageNotBuilt", "ImageStore", "NoBuilderError", "image_for"]

WHAT_A_BUILD_CAN_REACH = (
    "This packet builds each submission's Dockerfile with podman or Docker, outside reviewkit's sandbox. "
    "A build is the candidate's code with a network: it can reach the internet, your local network, a "
    "cloud's metadata service and the images that your builder holds. It gets only the submission's files, "
    "and no secret, mount or registry login. Grade on a machine that can reach nothing private."
)


def image_for(
    files: Tree, dockerfile: str, store: Path, *, build: bool, handout: Tree | None = None
) -> Image | None:
    """The image of the file named `dockerfile`, from the store or, with `build`, from a builder."""
    images, key = ImageStore(store), digest_json([digest_tree(files), dockerfile])
    if (record := images.record(key)) is None:
        if not build:
            return None
        builder = Builder.find()
        with images.in_use():
            try:
                with builder.built(*context_of(files, dockerfile), handout or {}) as built:
                    record = BuildRecord(images.add(built.settings, built.archive), built.log)
            except ImageNotBuilt as failure:
                record = BuildRecord("", failure.log)
            images.keep(key, record)
    if not record.image:
        raise ImageNotBuilt(record.log)
    return images.open(record)

"""Building a submission's Dockerfile once, and keeping the image's files for the sandbox to run."""

from pathlib import Path

from reviewkit.files import Tree
from reviewkit.pins import digest_json, digest_tree
from reviewkit.prepare.images.builder import Builder, ImageNotBuilt, NoBuilderError, builder_settings
from reviewkit.prepare.images.dockerfile import context_of
from reviewkit.prepare.images.store import BuildRecord, ImageStore
from reviewkit.sandbox.image import Image

__all__ = ["WHAT_A_BUILD_CAN_REACH", "Image", "ImageNotBuilt", "NoBuilderError", "image_for", "prune_images"]

WHAT_A_BUILD_CAN_REACH = (
    "This packet builds each submission's Dockerfile with podman or Docker, outside reviewkit's sandbox. "
    "A build is the candidate's code with a network: it can reach the internet, your local network, a "
    "cloud's metadata service and the images that your builder holds. It gets only the submission's files, "
    "and no secret, mount or registry login. Grade on a machine that can reach nothing private."
)


def image_for(files: Tree, dockerfile: str, store: Path, *, build: bool, retry: bool = False) -> Image:
    """The image of the file named `dockerfile`, from the store or, with `build`, from a builder.

    A failed build is tried again only with `retry`, or once the builder's settings have changed.
    """
    images, key = ImageStore(store), _key(files, dockerfile)
    record = images.record(key)
    is_due = record is None or (not record.image and (retry or record.settings != builder_settings()))
    if build and is_due:
        builder = Builder.find()
        with images.in_use():
            try:
                with builder.built(*context_of(files, dockerfile)) as built:
                    record = BuildRecord(images.add(built.settings, built.archive), built.log)
            except ImageNotBuilt as failure:
                record = BuildRecord("", failure.log, builder_settings())
            images.keep(key, digest_tree(files), record)
    if record is None:
        Builder.find()
        raise ImageNotBuilt("It has not been built yet.", "Run `reviewkit grade`.")
    if not record.image:
        raise ImageNotBuilt(record.log)
    return images.open(record)


def prune_images(store: Path, keep_digests: set[str]) -> None:
    """Delete all but these images. The `digest_tree` of some files keeps all that was built from them."""
    ImageStore(store).prune(keep_digests)


def _key(files: Tree, dockerfile: str) -> str:
    return digest_json([digest_tree(files), dockerfile])

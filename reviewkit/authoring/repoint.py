"""`packet new --from PACKET --repo REPOSITORY`: a packet's task, set in a team's own repository."""

import os
import subprocess
from pathlib import Path

from reviewkit.authoring.scaffold import create_packet, fork_packet
from reviewkit.errors import InputError, PacketError
from reviewkit.files import StrPath, Tree, read_tree
from reviewkit.intake.members import decode_name
from reviewkit.intake.sources import IntakeLimits, Source, unpack
from reviewkit.packet.packet import Packet
from reviewkit.pins import find_program
from reviewkit.sandbox.scratch import scratch_folder

_GIT_SECONDS = 600


def fork_for_repository(
    folder: StrPath, source: StrPath, repository: str, commit: str | None = None
) -> Packet:
    """Fork a packet around one commit of a repository, by default its HEAD. No history is copied.

    The packet's checks.py decides how, in `repoint(packet_files, repository_files, commit)`. That returns
    the new packet's files, with a TODO.md that says what its author must still write.
    """
    packet = Packet.find(source)
    repoint = packet.checks.function("repoint")
    if repoint is None:
        raise PacketError(
            f"{packet.manifest.name} cannot be pointed at a repository: checks.py has no repoint function.",
            "Leave out --repo, or start from a packet that has one.",
        )
    tree, commit_id = _read_commit(Source.at(repository), commit)
    with scratch_folder() as scratch:
        forked = read_tree(fork_packet(scratch / Path(folder).resolve().name, packet).path)
    try:
        files = repoint(forked, tree, commit_id)
    except Exception as error:
        raise packet.checks.blame(error, "failed in repoint") from None
    return create_packet(Path(folder), files)


def _read_commit(source: Source, commit: str | None) -> tuple[Tree, str]:
    """The files of a commit, and its full id."""
    wanted = commit or source.commit or "HEAD"
    with scratch_folder() as scratch:
        clone = str(scratch / "clone.git")
        if _git("clone", "--mirror", "--no-hardlinks", "--", source.location, clone) is None:
            raise InputError(
                f"{source.shown} is not a git repository that can be read.", "Check your access."
            )
        found = _git("--git-dir", clone, "rev-parse", "--verify", "--end-of-options", f"{wanted}^{{commit}}")
        if found is None:
            raise InputError(f"{source.shown} has no commit {wanted!r}.", "Name a commit, branch or tag.")
        commit_id = found.decode().strip()
        listing = _git("--git-dir", clone, "ls-tree", "-rz", "--name-only", commit_id) or b""
        # With its own paths as entries, a repository's single top folder is not taken for a wrapper.
        paths = [decode_name(name) for name in listing.split(b"\0") if name]
        try:
            return unpack(
                Source(clone, source.name, commit=commit_id), IntakeLimits(), paths
            ).files, commit_id
        except InputError as error:
            cause = error.cause.replace(clone, source.shown)
            raise InputError(cause, "Choose a commit that a candidate could send back whole.") from None


def _git(*arguments: str) -> bytes | None:
    """What git printed, or None if it failed. The repository is the team's own, so their settings apply."""
    program = find_program("git")
    if program is None:
        raise InputError("git is not installed.", "Install git.")
    local = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
    env = {name: value for name, value in os.environ.items() if name not in local}
    try:
        # Its errors are not passed on, since they can quote a password from the URL.
        done = subprocess.run([program, *arguments], env=env, capture_output=True, timeout=_GIT_SECONDS)
    except subprocess.TimeoutExpired:
        raise InputError(
            f"git took over {_GIT_SECONDS} seconds.", "Give the path of a local clone."
        ) from None
    return None if done.returncode else done.stdout

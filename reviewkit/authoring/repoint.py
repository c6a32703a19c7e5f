"""`packet new --from PACKET --repo REPOSITORY`: a packet's task, set in a team's own repository."""

import os
from pathlib import Path

from reviewkit.authoring.scaffold import create_packet, fork_packet
from reviewkit.errors import InputError, PacketError
from reviewkit.files import StrPath, Tree, read_tree
from reviewkit.intake.git import Git
from reviewkit.intake.members import decode_name
from reviewkit.intake.sources import IntakeLimits, Source, unpack
from reviewkit.packet.packet import Packet
from reviewkit.sandbox.scratch import scratch_folder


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
    location = str(Path(source.location).absolute()) if os.path.lexists(source.location) else source.location
    with scratch_folder() as scratch:
        git = Git(scratch, IntakeLimits(), is_trusted=True).run
        if git("clone", "--mirror", "--no-hardlinks", "--", location, ".") is None:
            raise InputError(
                f"{source.shown} is not a git repository that can be read.",
                "Check your access, or give a local clone.",
            )
        found = git("--git-dir=.", "rev-parse", "--verify", "--end-of-options", f"{wanted}^{{commit}}")
        if found is None:
            raise InputError(f"{source.shown} has no commit {wanted!r}.", "Name a commit, branch or tag.")
        commit_id = found.decode().strip()
        listing = git("--git-dir=.", "ls-tree", "-rz", "--name-only", commit_id) or b""
        # With its own paths as entries, a repository's single top folder is not taken for a wrapper.
        paths = [decode_name(name) for name in listing.split(b"\0") if name]
        try:
            clone = Source(str(scratch), source.name, commit=commit_id)
            return unpack(clone, IntakeLimits(), paths).files, commit_id
        except InputError as error:
            cause = error.cause.replace(str(scratch), source.shown)
            raise InputError(cause, "Choose a commit that a candidate could send back whole.") from None

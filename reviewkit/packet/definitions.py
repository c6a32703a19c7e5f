"""What a check means, as a hash, so that only like is compared with like across cohorts."""

from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from reviewkit.files import Tree
from reviewkit.graders.cases import Case, dump_cases
from reviewkit.leaks import strings_in
from reviewkit.packet.checks import ChecksFile, Code
from reviewkit.packet.manifest import Manifest
from reviewkit.pins import digest_bytes, digest_json

_NOT_FOR_CHECKS = ("solutions", "judge", "drafts")
"""What sealed/ holds for other purposes. A check depends on these only if it names them."""


def define_checks(
    manifest: Manifest, checks: ChecksFile, sealed: Tree, cases: Sequence[Case]
) -> dict[str, str]:
    """Each check's row, entry, limits, code and cases, and the sealed files and packages that it uses."""
    setting = manifest.runtime.model_dump(
        include={"packages", "dependencies", "tools"}, exclude_defaults=True
    )
    setting |= manifest.model_dump(include={"sample"}, exclude_defaults=True)
    data_files = sealed.keys() - checks.imported_files
    unnamed = data_files - _named(data_files, [*checks.literals, *_NOT_FOR_CHECKS])
    definitions = {}
    for check in manifest.checks:
        own = [case.replace(id="", kind="") for case in cases if case.check == check.id]
        code = checks.code_of(check.function_name)
        files = {name: digest_bytes(sealed[name]) for name in _files_used(code, own, data_files, unnamed)}
        parts = [
            check.model_dump(mode="json", exclude_defaults=True),
            manifest.entry.model_dump(exclude_defaults=True),
            manifest.limits.model_dump(exclude_defaults=True),
            code.statements,
            dump_cases(own),
        ]
        # Left out when empty, so that such a check still compares with cohorts of earlier releases.
        depends_on = [files, setting] if files or (setting and own) else []
        definitions[check.id] = digest_json([*parts, *depends_on])
    return definitions


def _files_used(code: Code, cases: Sequence[Case], files: set[str], unnamed: set[str]) -> set[str]:
    """Those that the code or the cases name, and any that no code names, since a name may be computed."""
    if not code.finds_own_folder:
        return set()
    return unnamed | _named(files, [*code.literals, *strings_in([[case.data, case.label] for case in cases])])


def _named(files: Iterable[str], texts: Iterable[str]) -> set[str]:
    """The files whose name or top folder, with or without its ending, is a part of a path among the texts."""
    words = {word for text in texts for word in text.split("/")}
    paths = map(PurePosixPath, files)
    return {str(path) for path in paths if {path.parts[0], PurePosixPath(path.parts[0]).stem} & words}

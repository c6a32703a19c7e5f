"""From a link as people paste it to a repository's address, a revision in it and a name."""

import re
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

_URL = re.compile(
    r"""(?: (?P<scheme>[a-z][a-z0-9+]+://)
            (?P<login>[^/]*@ | [^/:@\[]*:(?!\d+/)[^@]*@)?  # even with a slash in the password
            (?P<host>[^/?\#]*)
          | [\w.-]+@(?P<ssh_host>[\w.-]+:) )
        (?P<path>[^?\#]*?) (?:\?(?P<query>[^\#]*))?
        (?P<pin> (?:\# | (?<!/)@) (?P<commit>.*) )?""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_FORGE = re.compile(r"(?:www\.)?(github\.com|gitlab\.com|bitbucket\.org|codeberg\.org|dev\.azure\.com)", re.I)
_TWO_LEVELS = {"github.com", "bitbucket.org", "codeberg.org"}
"""Where a repository is always /owner/name, so that whatever follows is a page of it."""
_PAGE_STARTS = "tree|blob|commits?|pulls?|merge_requests|compare|releases"
# The repository, and the page below it. GitLab and Azure DevOps mark the boundary.
_SPLITS = (r"(.+?)/-/(.*)", r"(.*?/_git/[^/]+)/?(.*)", rf"((?:/[^/]+){{2,}}?)/((?:{_PAGE_STARTS})/.+)")
# A branch and a path cannot be told apart without the repository, so they stay together as the revision.
_REVISIONS = (
    r"(?:src|raw|commits)/(?:branch|tag|commit)/(.+)",
    r"(?:archive|get)/(?:refs/(?:heads|tags)/)?(.+?)\.(?:zip|tar|tar\.gz|tar\.bz2)",
    r"(?:pulls?/\d+/)?commits?/([0-9a-f]+)(?:\.diff|\.patch)?",
    r"branches/compare/(.+?)(?:(?:%0D|\.\.).+)?",  # Bitbucket puts the work first.
    r"compare/(?:.+?\.{2,3})?(.+?)(?:\.diff|\.patch)?",
    r"releases/(?:tag/)?(?!latest$|permalink/|download/)(.+)",
    r"(?:tree|blob|src|raw|blame|edit|commits?|branch|tags|pull/new|zipball|tarball)/(.+)",
)
_REVISION_KEYS = ("sourceRef", "to", "at", "merge_request[source_branch]")
_AZURE_KEYS = ("targetVersion", "version")
"""Their values start with GB for a branch, GT for a tag and GC for a commit."""
_OF_NO_REVISION = re.compile(
    r"|src|commits|branches|tags|releases|pulls|pull-?requests|merge_requests"
    r"|(?:actions|activity|graphs|invitations|issues|overview|pipelines|pulse|settings|wikis?)(?:/.*)?"
)
"""Pages about a whole repository, which stand for its default branch."""
_PULL_REFS = {
    "pull": "refs/pull/{}/head",
    "pulls": "refs/pull/{}/head",
    "merge_requests": "refs/merge-requests/{}/head",
    "pull-requests": "refs/pull-requests/{}/from",
    "pullrequest": "refs/pull/{}/merge",
}
_PULL = re.compile(rf"({'|'.join(_PULL_REFS)})/(\d+)")


class Link(NamedTuple):
    address: str
    name: str
    revision: str | None


def is_url(location: str) -> bool:
    return _URL.fullmatch(location) is not None


def with_scheme(text: str) -> str:
    """A link that was copied out of an email or an address bar, made whole. Anything else is unchanged."""
    bare = text.strip().strip("<>")
    if _FORGE.fullmatch(bare.partition("/")[0]) and "/" in bare:
        return f"https://{bare}"
    return bare if is_url(bare) else text


def without_credentials(location: str) -> str:
    if url := _URL.fullmatch(location):
        return "".join(filter(None, url.group("scheme", "host", "ssh_host", "path")))
    return re.sub(r"[^/\\:]+:[^/\\]+@", "", location)  # It may be a URL that lost its scheme.


def read_link(text: str) -> Link | None:
    """None if `text` is not a URL."""
    if not (url := _URL.fullmatch(text)):
        return None
    scheme, host, path = (url["scheme"] or "").lower(), url["host"] or url["ssh_host"] or "", url["path"]
    if scheme not in ("http://", "https://"):
        return Link(text.removesuffix(url["pin"] or ""), _name(host, path), url["commit"] or None)
    if forge := _FORGE.fullmatch(host):
        host = forge[1].lower()
    path, page = _split(host, path)
    if page and url["pin"] and url["pin"].startswith("@"):
        page += re.split("[?#]", url["pin"])[0]  # Part of a branch's name or of a path.
    revision = _revision(page, url["query"] or "", path.rpartition("/")[2])
    fork = re.fullmatch(r"([\w.-]+)(?:[:/]([\w.-]+))?:(.+)", revision or "")
    if fork and page.startswith("compare/"):
        path, revision = f"/{fork[1]}/{fork[2] or path.rpartition('/')[2]}", fork[3]
    # Many candidates may open requests on one repository, which is not theirs.
    name = _name(host, path) + (f"-pr{pull[2]}" if (pull := _PULL.match(page)) else "")
    # After a page or a browser's query, a # leads to a heading or a line, and not to a commit.
    if not page and url["query"] is None and not re.fullmatch("(?i)#(readme|top)", url["pin"] or ""):
        revision = url["commit"] or None
    return Link(f"{scheme}{url['login'] or ''}{host}{path}", name, revision)


def _split(host: str, path: str) -> tuple[str, str]:
    if host in _TWO_LEVELS:
        splits: tuple[str, ...] = (r"(/[^/]+/[^/]+)/(.*)",)
    elif path.rstrip("/").endswith(".git"):
        splits = ()
    else:
        splits = _SPLITS if host == "gitlab.com" else (*_SPLITS, r"(/[^/]+/[^/]+)/(src/.+)")
    found = next(filter(None, (re.fullmatch(each, path) for each in splits)), None)
    return (found[1], found[2].strip("/")) if found else (path, "")


def _revision(page: str, query: str, repository: str) -> str | None:
    """A page that is not understood is its own revision, and so is refused when no branch has that name."""
    of_gitlab = rf"archive/(.+)/{re.escape(repository)}-[^/]+"
    if found := next(filter(None, (re.fullmatch(each, page) for each in (of_gitlab, *_REVISIONS))), None):
        return unquote(found[1])
    values = {key: each[0] for key, each in parse_qs(query).items()}
    named = [values[key][2:] for key in _AZURE_KEYS if key in values]
    named += [values[key] for key in _REVISION_KEYS if key in values]
    if page == "pull-requests/new" and "source" in values:
        named.append(values["source"])
    if pull := _PULL.match(page):
        return values.get("commit_id") or _PULL_REFS[pull[1]].format(pull[2])
    if not named and not _OF_NO_REVISION.fullmatch(page):
        return unquote(page)
    version, path = next(iter(named), None), values.get("path", "").strip("/")
    return f"{version or 'HEAD'}/{path}" if path else version


def _name(host: str, path: str) -> str:
    """Everyone's fork has the same name, so the owner is part of it."""
    parts = unquote(path).rstrip("/").removesuffix(".git").strip("/").split("/")
    if host.startswith(("ssh.dev.azure.com", "vs-ssh.")) and len(parts) == 4:
        parts = [parts[1], parts[-1]]  # v3/owner/project/repository
    elif "_git" in parts[:-1]:
        parts = [host.partition(".")[0] if host.endswith(".visualstudio.com") else parts[0], parts[-1]]
    return "-".join(parts[-2:]) or host or "repository"

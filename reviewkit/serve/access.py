"""Voila with personal links: who a request is from, which pages are theirs, and which kernels.

This module is the server's program. Voila itself lets only widgets' messages through to a kernel, so nobody
can run a cell.
"""

import copy
import hmac
import json
from collections.abc import Awaitable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import nbformat
from jupyter_server.auth.authorizer import Authorizer
from jupyter_server.auth.decorator import allow_unauthenticated
from jupyter_server.auth.identity import IdentityProvider, User
from jupyter_server.base.call_context import CallContext
from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.services.kernels.connection.channels import ZMQChannelsWebsocketConnection
from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager
from tornado.ioloop import IOLoop
from tornado.web import HTTPError, RequestHandler
from traitlets import Unicode
from traitlets.config import Config

from reviewkit.serve.links import read_token

_MOST_KERNELS_EACH = 8
_SECONDS_TO_OPEN = 2


@dataclass
class Guest(User):
    """Someone with a link. `pages` are the notebooks that they may open, by title."""

    token_file: str = ""
    pages: dict[str, Any] = field(default_factory=dict, repr=False)
    token: str = field(default="", repr=False)
    """The one that they came with."""

    @property
    def is_welcome(self) -> bool:
        stored = read_token(Path(self.token_file))
        return stored is not None and hmac.compare_digest(stored.encode(), self.token.encode())


class LinkIdentity(IdentityProvider):
    """The token says who someone is. Their cookie holds the same token, so that withdrawing it ends both."""

    guests_file = Unicode(config=True)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._guests = json.loads(Path(self.guests_file).read_bytes())

    def user_to_cookie(self, user: User) -> str:
        return cast(Guest, user).token

    def user_from_cookie(self, cookie_value: str) -> User | None:
        claims = (Guest(**each, token=cookie_value) for each in self._guests)
        return next((guest for guest in claims if guest.is_welcome), None)

    async def get_user_token(self, handler: RequestHandler) -> User | None:
        return self.user_from_cookie(self.get_token(handler) or "")

    def get_user_cookie(self, handler: RequestHandler) -> User | Awaitable[User | None] | None:
        # A wrong link must not open the pages of whoever used this browser last.
        return None if self.get_token(handler) else super().get_user_cookie(handler)

    async def get_user(self, handler: Any) -> User | None:
        user = await self._get_user(handler)
        # Voila's route for stopping a kernel does not ask the authoriser.
        is_change = user is not None and handler.request.method == "POST"
        refused = is_change and not handler.authorizer.is_authorized(handler, user, "write", "kernels")
        return None if refused else user

    def get_handlers(self) -> list[tuple[str, object]]:
        return [(f"{cast(Any, self.parent).base_url}login", _NoEntry)]


class _NoEntry(JupyterHandler):
    @allow_unauthenticated
    def get(self) -> None:
        self.set_status(403)
        self.finish(self.settings["voila_jinja2_env"].get_template("no-entry.html").render())


class OwnKernelsOnly(Authorizer):
    def is_authorized(self, handler: JupyterHandler, user: User, action: str, resource: str) -> bool:
        kernel = next(iter([*handler.path_kwargs.values(), *handler.path_args]), "")
        owner = cast(OwnedKernels, handler.kernel_manager).owners.get(kernel)
        if resource == "kernels" and kernel and owner is None and handler.request.method == "GET":
            raise HTTPError(404)  # A page that outlived its server can then tell that from a withdrawn link.
        return resource == "kernels" and owner is not None and owner.token == cast(Guest, user).token


class OwnedKernels(AsyncMappingKernelManager):
    """Knows whose page started each kernel. Past a few each, a person's oldest is stopped.

    A spare one, which is nobody's yet, has run `warm_up`, so that the next page need not wait for that.
    """

    warm_up = Unicode(config=True)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self.owners: dict[str, Guest] = {}
        self._spare: str | None = None
        self._loop = IOLoop.current()
        self._loop.add_callback(self._start_spare)

    async def _start(self, *arguments: str) -> str:
        return str(await super().start_kernel(kernel_name="python3", extra_arguments=[*arguments]))

    async def _start_spare(self) -> None:
        if self._spare is None:
            self._spare = ""  # It is on its way.
            self._spare = await self._start(f"--IPKernelApp.code_to_run={self.warm_up}")

    async def cull_kernel_if_idle(self, kernel_id: str) -> None:
        if kernel_id != self._spare:
            await super().cull_kernel_if_idle(kernel_id)  # type: ignore[no-untyped-call]

    async def start_kernel(self, **_: Any) -> str:  # type: ignore[override]
        guest = CallContext.get(CallContext.JUPYTER_HANDLER).current_user
        if kernel := self._spare:
            self._spare = None
            self._loop.call_later(_SECONDS_TO_OPEN, self._start_spare)
        if not kernel or kernel not in self:
            kernel = await self._start()
        self.owners = {each: owner for each, owner in self.owners.items() if each in self} | {kernel: guest}
        own = [each for each, owner in self.owners.items() if owner.username == guest.username]
        for oldest in own[:-_MOST_KERNELS_EACH]:
            await self.shutdown_kernel(oldest)  # type: ignore[no-untyped-call]
        return kernel


class WithdrawableConnection(ZMQChannelsWebsocketConnection):
    """A page that is already open stops working as soon as its link is withdrawn."""

    def handle_incoming_message(self, incoming_msg: str) -> None:
        if self.websocket_handler.current_user.is_welcome:
            super().handle_incoming_message(incoming_msg)
        else:
            self.websocket_handler.close()


def _choose_page(handler: JupyterHandler, **_: object) -> nbformat.NotebookNode:
    guest: Guest = handler.current_user
    titles = dict(enumerate(guest.pages, start=1))
    wanted = handler.get_argument("page", "1")
    if (title := {str(number): title for number, title in titles.items()}.get(wanted)) is None:
        raise HTTPError(404)
    # A page that is closed asks for its kernel to be stopped, which is refused without this cookie.
    handler.set_cookie("_xsrf", handler.xsrf_token, path=handler.base_url)
    notebook = copy.deepcopy(guest.pages[title])
    notebook["metadata"]["pages"] = [
        {"title": each, "link": f"?page={number}&token={guest.token}", "current": each == title}
        for number, each in titles.items()
    ]
    return cast(nbformat.NotebookNode, nbformat.reads(json.dumps(notebook), as_version=4))


def main() -> None:
    from voila.app import Voila

    config = Config()
    config.Voila.identity_provider_class = LinkIdentity
    config.Voila.authorizer_class = OwnKernelsOnly
    config.Voila.kernel_websocket_connection_class = WithdrawableConnection
    config.VoilaConfiguration.multi_kernel_manager_class = OwnedKernels
    config.VoilaConfiguration.prelaunch_hook = _choose_page
    Voila.launch_instance(config=config)


if __name__ == "__main__":
    main()

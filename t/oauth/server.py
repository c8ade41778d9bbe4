"""An MCP server that is its own authorization server, both from the official SDK.

The SDK checks clients, PKCE, redirect URIs, scopes and tokens; this file is only its storage. Every request
is approved. A refresh token works once. /control lets a test see the counts and stage faults.
"""

import secrets
import socket
import time
from typing import Any

import anyio
import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

state: dict[str, Any] = {"life": 3600, "token_status": 200, "deny": False, "refreshes": 0, "replays": 0, "calls": 0}
clients: dict[str, OAuthClientInformationFull] = {}
codes: dict[str, AuthorizationCode] = {}
access_tokens: dict[str, AccessToken] = {}
refresh_tokens: dict[str, RefreshToken] = {}


def issue(grant: AuthorizationCode | RefreshToken) -> OAuthToken:
    access, refresh = "access-" + secrets.token_hex(), "refresh-" + secrets.token_hex()
    facts = grant.model_dump(include={"client_id", "scopes", "resource"})
    access_tokens[access] = AccessToken(token=access, **facts)
    refresh_tokens[refresh] = RefreshToken(token=refresh, **facts)
    scope = " ".join(grant.scopes)
    return OAuthToken(access_token=access, refresh_token=refresh, expires_in=state["life"], scope=scope)


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        clients[str(client_info.client_id)] = client_info

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        if state["deny"]:
            raise AuthorizeError("access_denied", "the user said no")
        code, facts = secrets.token_hex(), params.model_dump(exclude={"state"})
        codes[code] = AuthorizationCode(code=code, expires_at=time.time() + 600, client_id=client.client_id, **facts)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        return codes.pop(authorization_code, None)

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return issue(authorization_code)

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        state["refreshes" if refresh_token in refresh_tokens else "replays"] += 1
        return refresh_tokens.pop(refresh_token, None)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        await anyio.sleep(0.3)  # Gives a client that races the time to show it.
        return issue(refresh_token)

    async def load_access_token(self, token: str) -> AccessToken | None:
        return access_tokens.get(token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        access_tokens.clear()
        refresh_tokens.clear()


listener = socket.create_server(("127.0.0.1", 0))
origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
settings = {
    "issuer_url": origin,
    "resource_server_url": f"{origin}/mcp",
    "validate_token_resource": True,
    "required_scopes": ["notes"],
    "client_registration_options": {"enabled": True},
    "revocation_options": {"enabled": True},
}
server = MCPServer("notes", auth_server_provider=Provider(), auth=AuthSettings.model_validate(settings))


@server.tool()
def count() -> str:
    """Count this call."""
    state["calls"] += 1
    return "counted"


async def control(request: Request) -> Response:
    changes = await request.json()
    stores = {"access": access_tokens.clear, "refresh": refresh_tokens.clear}
    for kind in changes.pop("forget", []):
        stores[kind]()
    state.update(changes)
    return JSONResponse({**state, "clients": len(clients), "tokens": len(access_tokens) + len(refresh_tokens)})


server.custom_route("/control", ["POST"])(control)
sdk_app = server.streamable_http_app()


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    is_down = scope.get("path") == "/token" and state["token_status"] != 200
    await (Response(status_code=state["token_status"]) if is_down else sdk_app)(scope, receive, send)


print(origin, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])

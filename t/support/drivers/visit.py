"""Visits a server with the official Python client. t/support/clients.rs describes the job and the report."""

import asyncio
import json
import os
import sys
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client import ClientRequestContext
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel


async def visit(job: dict[str, Any]) -> dict[str, Any]:
    forms: list[Any] = []
    values: list[float] = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        values.append(progress)

    async def answer(context: ClientRequestContext, params: types.ElicitRequestParams) -> types.ElicitResult:
        forms.append(as_json(params))
        return types.ElicitResult.model_validate(job["answers"][len(forms) - 1])

    async with (
        httpx2.AsyncClient(headers=job["headers"], timeout=None) as http,
        Client(
            streamable_http_client(job["url"], http_client=http)
            if job["url"]
            else StdioServerParameters(command=job["argv"][0], args=job["argv"][1:], env=dict(os.environ)),
            mode=job["mode"],
            elicitation_callback=answer if job["answers"] else None,
        ) as client,
    ):
        return {
            "revision": client.protocol_version,
            "instructions": client.instructions,
            "tools": as_json(await client.list_tools())["tools"],
            "results": [
                as_json(await client.call_tool(**call, progress_callback=note if job["progress"] else None))
                for call in job["calls"]
            ],
            "forms": forms,
            "progress": values,
            "resources": as_json(await client.list_resources())["resources"] if job["reads"] else [],
            "contents": [as_json(await client.read_resource(uri)) for uri in job["reads"]],
            "prompts": as_json(await client.list_prompts())["prompts"] if job["prompts"] else [],
            "messages": [as_json(await client.get_prompt(**prompt)) for prompt in job["prompts"]],
        }


def as_json(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


if __name__ == "__main__":
    json.dump(asyncio.run(visit(json.load(sys.stdin))), sys.stdout)

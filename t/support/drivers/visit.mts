// Visits a server with an official TypeScript client. t/support/clients.rs describes the job and the report.

import { json } from "node:stream/consumers";

type Call = { name: string; arguments: Record<string, unknown> };
type Answer = { action: "accept" | "decline" | "cancel"; content?: Record<string, string | number | boolean> };

interface Job {
    library: "sdk" | "client";
    mode: "legacy" | "auto";
    argv: string[];
    url: string;
    headers: Record<string, string>;
    answers: Answer[];
    calls: Call[];
}

interface Connection {
    revision: string | undefined;
    client: {
        getInstructions(): string | undefined;
        listTools(): Promise<{ tools: unknown[] }>;
        callTool(call: Call): Promise<unknown>;
        close(): Promise<void>;
    };
}

const job = (await json(process.stdin)) as Job;
const identity = { name: "t", version: "1" };
const capabilities = job.answers.length > 0 ? { elicitation: { form: {} } } : {};
const child = { command: job.argv[0], args: job.argv.slice(1), env: process.env as Record<string, string> };
const http = { requestInit: { headers: job.headers } };
const forms: unknown[] = [];

function answer(request: { params: unknown }): Answer {
    return job.answers[forms.push(request.params) - 1];
}

async function connectSdk(): Promise<Connection> {
    const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
    const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
    const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
    const { ElicitRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");
    const client = new Client(identity, { capabilities });
    if (job.answers.length > 0) client.setRequestHandler(ElicitRequestSchema, answer);
    if (job.url) {
        const transport = new StreamableHTTPClientTransport(new URL(job.url), http);
        await client.connect(transport);
        return { client, revision: transport.protocolVersion };
    }
    // This client tells only its transport what was agreed.
    let revision: string | undefined;
    const setProtocolVersion = (agreed: string) => (revision = agreed);
    await client.connect(Object.assign(new StdioClientTransport(child), { setProtocolVersion }));
    return { client, revision };
}

async function connectClient(): Promise<Connection> {
    const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
    const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
    const client = new Client(identity, { capabilities, versionNegotiation: { mode: job.mode } });
    if (job.answers.length > 0) client.setRequestHandler("elicitation/create", answer);
    await client.connect(
        job.url ? new StreamableHTTPClientTransport(new URL(job.url), http) : new StdioClientTransport(child),
    );
    return { client, revision: client.getNegotiatedProtocolVersion() };
}

const { client, revision } = await (job.library === "sdk" ? connectSdk() : connectClient());
const instructions = client.getInstructions();
const { tools } = await client.listTools();
const results: unknown[] = [];
for (const call of job.calls) results.push(await client.callTool(call));
await client.close();
console.log(JSON.stringify({ revision, instructions, tools, results, forms }));

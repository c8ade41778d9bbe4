// Visits a server with an official TypeScript client. t/support/clients.rs describes the job and the report.

import { json } from "node:stream/consumers";

type Call = { name: string; arguments: Record<string, unknown> };
type Prompt = { name: string; arguments: Record<string, string> };
type Answer = { action: "accept" | "decline" | "cancel"; content?: Record<string, string | number | boolean> };

interface Job {
    library: "sdk" | "client";
    mode: "legacy" | "auto";
    argv: string[];
    url: string;
    headers: Record<string, string>;
    answers: Answer[];
    calls: Call[];
    progress: boolean;
    reads: string[];
    prompts: Prompt[];
}

interface Connection {
    revision: string | undefined;
    callTool(call: Call): Promise<unknown>;
    client: {
        getInstructions(): string | undefined;
        listTools(): Promise<{ tools: unknown[] }>;
        listResources(): Promise<{ resources: unknown[] }>;
        readResource(resource: { uri: string }): Promise<unknown>;
        listPrompts(): Promise<{ prompts: unknown[] }>;
        getPrompt(prompt: Prompt): Promise<unknown>;
        close(): Promise<void>;
    };
}

const job = (await json(process.stdin)) as Job;
const identity = { name: "t", version: "1" };
const capabilities = job.answers.length > 0 ? { elicitation: { form: {} } } : {};
const child = { command: job.argv[0], args: job.argv.slice(1), env: process.env as Record<string, string> };
const http = { requestInit: { headers: job.headers } };
const forms: unknown[] = [];
const progress: number[] = [];
const options = job.progress ? { onprogress: (made: { progress: number }) => progress.push(made.progress) } : {};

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
    const callTool = (call: Call) => client.callTool(call, undefined, options);
    if (job.url) {
        const transport = new StreamableHTTPClientTransport(new URL(job.url), http);
        await client.connect(transport);
        return { client, callTool, revision: transport.protocolVersion };
    }
    // This client tells only its transport what was agreed.
    let revision: string | undefined;
    const setProtocolVersion = (agreed: string) => (revision = agreed);
    await client.connect(Object.assign(new StdioClientTransport(child), { setProtocolVersion }));
    return { client, callTool, revision };
}

async function connectClient(): Promise<Connection> {
    const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
    const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
    const client = new Client(identity, { capabilities, versionNegotiation: { mode: job.mode } });
    if (job.answers.length > 0) client.setRequestHandler("elicitation/create", answer);
    await client.connect(
        job.url ? new StreamableHTTPClientTransport(new URL(job.url), http) : new StdioClientTransport(child),
    );
    const callTool = (call: Call) => client.callTool(call, options);
    return { client, callTool, revision: client.getNegotiatedProtocolVersion() };
}

const { client, callTool, revision } = await (job.library === "sdk" ? connectSdk() : connectClient());
const instructions = client.getInstructions();
const { tools } = await client.listTools();
const results: unknown[] = [];
for (const call of job.calls) results.push(await callTool(call));
const { resources } = job.reads.length > 0 ? await client.listResources() : { resources: [] };
const contents = await Promise.all(job.reads.map((uri) => client.readResource({ uri })));
const { prompts } = job.prompts.length > 0 ? await client.listPrompts() : { prompts: [] };
const messages = await Promise.all(job.prompts.map((prompt) => client.getPrompt(prompt)));
await client.close();
const report = { revision, instructions, tools, results, forms, progress, resources, contents, prompts, messages };
console.log(JSON.stringify(report));

// Calls a guarded tool with the official MCP client, and repeats the call until it is settled.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ErrorCode } from "@modelcontextprotocol/sdk/types.js";

const { HOLDPOINT_MCP_URL, HOLDPOINT_TOKEN, TIMEOUT_MS } = process.env;
const client = new Client({ name: "example", version: "1" });
await client.connect(
  new StreamableHTTPClientTransport(new URL(HOLDPOINT_MCP_URL!), {
    requestInit: { headers: { Authorization: `Bearer ${HOLDPOINT_TOKEN}` } },
  }),
);

const call = { name: "issue_refund", arguments: { orderId: "42", amount: 250 } };
for (;;) {
  try {
    const result = await client.callTool(call, undefined, { timeout: Number(TIMEOUT_MS ?? 60_000) });
    const [{ text }] = result.content as { text: string }[];
    console.log(text);
    if (!(result.isError && text.startsWith("Pending:"))) break;
  } catch (error: any) {
    if (error.code !== ErrorCode.RequestTimeout) throw error;
    console.log("timed out");
  }
}
await client.close();

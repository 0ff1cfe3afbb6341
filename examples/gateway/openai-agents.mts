// An agent on the OpenAI Agents SDK. Only the server's URL and its token know of Holdpoint.
import { Agent, MCPServerStreamableHttp, run, setOpenAIAPI, setTracingDisabled } from "@openai/agents";

const { HOLDPOINT_MCP_URL, HOLDPOINT_TOKEN, MODEL, TIMEOUT_MS } = process.env;
setOpenAIAPI("chat_completions");
setTracingDisabled(true);

const shop = new MCPServerStreamableHttp({
  url: HOLDPOINT_MCP_URL!,
  requestInit: { headers: { Authorization: `Bearer ${HOLDPOINT_TOKEN}` } },
  timeout: Number(TIMEOUT_MS ?? 60_000),
});
await shop.connect();
const result = await run(new Agent({ name: "support", model: MODEL, mcpServers: [shop] }), process.argv[2]);
console.log(result.finalOutput);
await shop.close();

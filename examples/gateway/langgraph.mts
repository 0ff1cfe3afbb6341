// An agent on LangGraph. Only the server's URL and its token know of Holdpoint.
import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { MCPAdapter } from "@langchain/mcp-adapters";
import { ChatOpenAI } from "@langchain/openai";

const { HOLDPOINT_MCP_URL, HOLDPOINT_TOKEN, MODEL, TIMEOUT_MS } = process.env;
const adapter = new MCPAdapter({
  servers: {
    shop: {
      url: HOLDPOINT_MCP_URL!,
      headers: { Authorization: `Bearer ${HOLDPOINT_TOKEN}` },
      defaultToolTimeout: Number(TIMEOUT_MS ?? 60_000),
    },
  },
});
const agent = createReactAgent({ llm: new ChatOpenAI({ model: MODEL }), tools: await adapter.listTools() });
const result = await agent.invoke({ messages: [{ role: "user", content: process.argv[2] }] });
console.log(result.messages.at(-1)?.content);
await adapter.close();

// A two-step tool task and a second question: node ai_sdk.mjs URL KEY PROVIDER [stream]
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [url, apiKey, provider, stream] = process.argv.slice(2);
const address = { baseURL: `${url}/v1`, apiKey };
const model = {
  responses: createOpenAI(address),
  unstored: createOpenAI(address),
  chat: createOpenAI(address).chat,
  compatible: createOpenAICompatible({ name: "harmony", ...address }),
  anthropic: createAnthropic(address),
}[provider]("gpt-oss-20b");
const unstored = { openai: { store: false, include: ["reasoning.encrypted_content"] } };
const count_jars = tool({
  inputSchema: z.object({ shelf: z.number() }),
  execute: ({ shelf }) => `${shelf * 11} jars`,
});

const messages = [];
for (const content of ["How many jars?", "Thanks."]) {
  messages.push({ role: "user", content });
  const result = await (stream ? streamText : generateText)({
    model,
    messages,
    tools: { count_jars },
    stopWhen: stepCountIs(5),
    maxRetries: 0,
    maxOutputTokens: 2000,
    providerOptions: provider === "unstored" ? unstored : {},
    onError({ error }) {
      throw error;
    },
  });
  console.log(await result.text);
  messages.push(...(await result.response).messages);
}

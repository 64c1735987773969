// New messages, and the groups by which the page colours and counts them. Python does the sorting.

import type { Definition, DeveloperPart, Message, Part, Role, SystemPart } from "./draft";

export const KINDS = {
  system: "System",
  tools: "Tools",
  user: "User",
  reasoning: "Reasoning",
  call: "Calls and results",
  answer: "Answers",
} as const;
export type Kind = keyof typeof KINDS;

export const textOf = (message: Message) =>
  message.content.map((part) => (part.type === "text" ? part.text : "")).join("");

export function message(role: Role, body: string | Part, header: Partial<Message> = {}): Message {
  const content = [typeof body === "string" ? { type: "text" as const, text: body } : body];
  return {
    role,
    name: null,
    channel: null,
    recipient: null,
    content_type: null,
    content,
    ...header,
  };
}

export const systemPart = (settings: Partial<SystemPart> = {}): SystemPart => ({
  type: "system_content",
  model_identity: "You are ChatGPT, a large language model trained by OpenAI.",
  reasoning_effort: "Medium",
  conversation_start_date: null,
  knowledge_cutoff: "2024-06",
  channel_config: { valid_channels: ["analysis", "commentary", "final"], channel_required: true },
  tools: [],
  ...settings,
});

export const functions = (tools: Definition[]) => ({
  key: "functions",
  name: "functions",
  description: null,
  tools,
});

export const developerPart = (
  instructions: string | null,
  ...tools: Definition[]
): DeveloperPart => ({
  type: "developer_content",
  instructions,
  tools: tools.length ? [functions(tools)] : [],
  response_formats: [],
});

export const definition = (name: string, description: string, schema: object): Definition => ({
  name,
  description,
  schema: JSON.stringify(schema, null, 2),
});

export const reasoning = (text: string) => message("assistant", text, { channel: "analysis" });
export const answer = (text: string) => message("assistant", text, { channel: "final" });

export const toolCall = (recipient: string, text: string) =>
  message("assistant", text, {
    channel: "commentary",
    recipient,
    content_type: "<|constrain|>json",
  });

export const toolResult = (name: string, text: string, channel: string | null = "commentary") =>
  message("tool", text, { name, channel, recipient: "assistant" });

/** The names to which a call may be addressed. */
export const recipientsIn = (messages: Message[]) =>
  messages
    .flatMap(({ content }) => content.flatMap((part) => (part.type === "text" ? [] : part.tools)))
    .flatMap(({ name, tools }) => (tools.length ? tools.map((t) => `${name}.${t.name}`) : [name]));

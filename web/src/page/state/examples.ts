// The gallery. Each example teaches one thing about the format; the first opens on a first visit.

import {
  DEFAULT_OPTIONS,
  DEFAULT_WORKBENCH,
  newDraft,
  type Message,
  type Options,
  type Workbench,
} from "./draft";
import {
  answer,
  definition,
  developerPart,
  message,
  reasoning,
  systemPart,
  toolCall,
  toolResult,
} from "./messages";
import type { Pane } from "./view";

export interface Example {
  title: string;
  lesson: string;
  messages: Message[];
  pane?: Pane;
  options?: Partial<Options>;
  output?: string;
  theirs?: string;
  workbench?: Partial<Workbench>;
}

const system = message("system", systemPart());
const user = (text: string) => message("user", text);

const weatherTool = message(
  "developer",
  developerPart(
    "Answer in one sentence.",
    definition("get_weather", "Gets the current weather in a city.", {
      type: "object",
      properties: {
        city: { type: "string", description: "For example, Lisbon" },
        unit: { type: "string", enum: ["celsius", "fahrenheit"], default: "celsius" },
      },
      required: ["city"],
    }),
  ),
);
const weatherQuestion = [system, weatherTool, user("Do I need a coat in Oslo today?")];

const twoTurns = [
  system,
  user("Is 91 a prime number?"),
  reasoning("91 = 7 × 13, so it is not."),
  answer("No: 91 is 7 × 13."),
  user("And 97?"),
];

/** For a model that cannot use a tool's result. */
export const PLAIN_QUESTION: Example = {
  title: "A plain question",
  lesson: "The small model cannot use a tool's result, so this runs a plainer example.",
  messages: [
    system,
    message("developer", developerPart("Answer in one sentence.")),
    user("What is the capital of Norway?"),
  ],
};

export const EXAMPLES: [Example, ...Example[]] = [
  {
    title: "A tool call",
    lesson:
      "Tools are declared as TypeScript. The model calls one on the commentary channel, and its reasoning stays in the prompt until it has answered.",
    messages: [
      ...weatherQuestion,
      reasoning("I need the current weather in Oslo."),
      toolCall("functions.get_weather", '{"city":"Oslo"}'),
      toolResult("functions.get_weather", '{"celsius":3,"sky":"sleet"}'),
    ],
    output:
      "<|channel|>analysis<|message|>3 °C and sleet, so yes.<|end|><|start|>assistant<|channel|>final<|message|>Yes, take a warm coat: it is 3 °C with sleet in Oslo.<|return|>",
  },
  {
    title: "An agent, run and evaluated",
    lesson:
      "This tool answers with a few lines of Python, so “Run to the end”, beside Run, plays the whole task. Evaluate runs it ten times at two efforts, and checks each reply.",
    pane: "run",
    messages: weatherQuestion,
    workbench: {
      answers: {
        "functions.get_weather": {
          kind: "python",
          text: 'celsius = {"Oslo": 3, "Lisbon": 17}.get(city, 21)\nreturn {"celsius": celsius}',
        },
      },
      variants: [{ name: "Low effort", effort: "low", instructions: "", model: "", server: "" }],
      checks: [
        { kind: "arguments_fit", value: "get_weather" },
        { kind: "matches", value: "(?i)\\byes\\b" },
      ],
    },
  },
  {
    title: "The smallest prompt",
    lesson:
      "Each message is a header and a body between control tokens. The prompt ends with an open header for the assistant to fill.",
    messages: [system, user("Hello!")],
  },
  {
    title: "Reasoning is dropped",
    lesson:
      "Once the assistant has given a final answer, the analysis that led to it is left out of the next prompt.",
    messages: twoTurns,
  },
  {
    title: "Repairing model output",
    lesson:
      "Real output is often malformed. This call has a doubled channel and a bare tool name, and still comes out right.",
    pane: "parse",
    messages: weatherQuestion,
    output:
      '<|channel|>analysis<|message|>I need the current weather in Oslo.<|end|><|start|>assistant<|channel|>commentary<|channel|>commentary to=get_weather <|constrain|>json<|message|>{"city":"Oslo"}<|call|>',
  },
  {
    title: "What a schema loses",
    lesson:
      "The reference renderer writes anyOf and const as “any”. Set Schemas to Full to keep them.",
    options: { schemas: "reference" },
    messages: [
      system,
      message(
        "developer",
        developerPart(
          null,
          definition("book_table", "Books a table.", {
            type: "object",
            properties: {
              guests: { type: "integer", enum: [2, 4, 6] },
              note: { anyOf: [{ type: "string" }, { type: "null" }] },
              service: { const: "dinner" },
            },
            required: ["guests"],
          }),
        ),
      ),
      user("A table for four tonight, please."),
    ],
  },
  {
    title: "Structured output",
    lesson:
      "A response format is a JSON Schema in the developer message. Prefill mode leaves the last message open, so the model continues it.",
    options: { mode: "prefill" },
    messages: [
      system,
      message("developer", {
        ...developerPart("Turn the request into a shopping list."),
        response_formats: [
          definition("shopping_list", "What to buy.", {
            type: "object",
            properties: { items: { type: "array", items: { type: "string" } } },
          }),
        ],
      }),
      user("I want to make pancakes."),
      answer('{"items": ["flour",'),
    ],
  },
  {
    title: "Training data",
    lesson:
      "The loss mask shades what the model itself would write. The last turn keeps its reasoning and ends with <|return|>.",
    options: { mode: "training" },
    messages: [
      ...twoTurns,
      reasoning("Not divisible by 2, 3, 5 or 7."),
      answer("Yes, 97 is prime."),
    ],
  },
  {
    title: "A template that is slightly off",
    lesson:
      "A hand-written template closed an earlier answer with <|return|>. Compare finds each place where it departs.",
    pane: "compare",
    messages: [user("Name a colour."), answer("Teal."), user("Another?")],
    theirs:
      "<|start|>user<|message|>Name a colour.<|end|><|start|>assistant<|channel|>final<|message|>Teal.<|return|><|start|>user<|message|>Another?<|end|><|start|>assistant",
  },
];

export const draftOf = ({ messages, options, output = "", theirs = "", workbench }: Example) =>
  newDraft(messages, {
    options: { ...DEFAULT_OPTIONS, ...options },
    workbench: { ...DEFAULT_WORKBENCH, ...workbench },
    ...{ output, theirs },
  });

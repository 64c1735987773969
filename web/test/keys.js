import assert from "node:assert/strict";
import { test } from "node:test";
import { isSameServer, withoutCredentials } from "../src/keys";

test("an address loses each part that could hold a key", () => {
  for (const [typed, stored] of [
    [" https://example.org/v1?key=sk-1#sk-2 ", "https://example.org/v1"],
    ["https://me:sk-1@example.org/v1", "https://example.org/v1"],
    ["me:p@ss@localhost:8000", "localhost:8000"],
    ["https://example.org/@team/v1", "https://example.org/@team/v1"],
  ]) {
    assert.equal(withoutCredentials(typed), stored);
  }
});

test("only spellings of one address are the same server", () => {
  const server = "https://example.org/openai";
  for (const same of [`${server}/`, `${server}/v1`, `${server}/v1/?version=2`]) {
    assert.ok(isSameServer(server, same), same);
  }
  for (const other of [
    "http://example.org/openai",
    "https://example.org:8443/openai",
    "https://example.org/groq",
    "https://example.org.example.net/openai",
    "https://example.org@example.net/openai",
    "https://example.net\\@example.org/openai",
  ]) {
    assert.ok(!isSameServer(server, other), other);
  }
});

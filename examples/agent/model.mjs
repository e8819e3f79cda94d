// A scripted model, so that the example needs no API key. Any provider of the `ai` package can take its place.
import { simulateReadableStream } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';

const SCRIPT = [
  { text: 'Let me look. ', toolName: 'findOrder', input: { id: 1042 } },
  { text: 'It came broken. ', toolName: 'refund', input: { id: 1042, euros: 25 } },
  { text: 'I have refunded 25 euros for the teapot.' },
];

/** With `stalls`, the model goes silent in the middle of its last answer. */
export function scriptedModel({ stalls }) {
  async function doStream({ prompt }) {
    const turn = prompt.filter(({ role }) => role === 'tool').length;
    const { text, toolName, input } = SCRIPT[turn];
    console.log(`Model call ${turn + 1}`);

    const id = `turn-${turn}`;
    const chunks = [
      { type: 'text-start', id },
      ...text.split(/(?<= )/).map((delta) => ({ type: 'text-delta', id, delta })),
      { type: 'text-end', id },
      ...(toolName ? [{ type: 'tool-call', toolCallId: id, toolName, input: JSON.stringify(input) }] : []),
      {
        type: 'finish',
        finishReason: { unified: toolName ? 'tool-calls' : 'stop' },
        usage: { inputTokens: {}, outputTokens: {} },
      },
    ];
    if (!stalls || toolName) return { stream: simulateReadableStream({ chunks, chunkDelayInMs: 10 }) };
    const start = (stream) => {
      for (const chunk of chunks.slice(0, 4)) stream.enqueue(chunk);
    };
    return { stream: new ReadableStream({ start }) };
  }
  return new MockLanguageModelV3({ doStream });
}

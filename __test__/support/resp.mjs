// Talks to a Redis server behind a store's back, as an operator with redis-cli would.
import { connect } from 'node:net';

function encode(words) {
  const parts = words.map((word) => (Buffer.isBuffer(word) ? word : Buffer.from(String(word))));
  const framed = parts.flatMap((part) => [Buffer.from(`$${part.length}\r\n`), part, Buffer.from('\r\n')]);
  return Buffer.concat([Buffer.from(`*${parts.length}\r\n`), ...framed]);
}

/** The reply that begins at `start` and where it ends, or nothing if it has not all come. */
function decode(text, start) {
  const lineEnd = text.indexOf('\r\n', start);
  if (lineEnd < 0) return;
  const [type, line, end] = [text[start], text.slice(start + 1, lineEnd), lineEnd + 2];
  if (type === '+') return { value: line, end };
  if (type === '-') return { value: new Error(line), end };
  const number = Number(line);
  if (type === ':') return { value: number, end };
  if (number < 0) return { value: null, end };
  if (type === '*') return decodeMany(text, end, number);
  if (text.length >= end + number + 2) return { value: text.slice(end, end + number), end: end + number + 2 };
}

function decodeMany(text, start, count) {
  const list = { value: [], end: start };
  while (list.value.length < count) {
    const item = decode(text, list.end);
    if (!item) return;
    list.value.push(item.value);
    list.end = item.end;
  }
  return list;
}

/**
 * Runs commands, each a list of words, on a connection of their own to the loopback server at `url`.
 * It resolves with their replies, whose text has a character for each byte.
 */
export async function commands(url, list) {
  const { port, username, password, pathname } = new URL(url);
  const greeting = [
    ...(password ? [['AUTH', username || 'default', decodeURIComponent(password)]] : []),
    ...(pathname.length > 1 ? [['SELECT', pathname.slice(1)]] : []),
  ];
  const all = [...greeting, ...list];
  const socket = connect(Number(port), '127.0.0.1').setEncoding('latin1');
  socket.write(Buffer.concat(all.map(encode)));
  let text = '';
  for await (const chunk of socket) {
    text += chunk;
    const replies = decodeMany(text, 0, all.length)?.value;
    if (!replies) continue;
    const refusal = replies.find((reply) => reply instanceof Error);
    if (refusal) throw refusal;
    return replies.slice(greeting.length);
  }
  throw new Error('Redis closed the connection');
}

export const command = async (url, ...words) => (await commands(url, [words]))[0];

/** The fields of a section of `INFO`, as text. */
export async function info(url, section) {
  const lines = (await command(url, 'INFO', section)).matchAll(/^([^#:\s]+):(.*)$/gm);
  return Object.fromEntries(Array.from(lines, ([, name, value]) => [name, value]));
}

/** The fields of each line of `CLIENT LIST`, for the connections to the database at `url` but this call's own. */
export async function clients(url) {
  const [own, list] = await commands(url, [
    ['CLIENT', 'ID'],
    ['CLIENT', 'LIST'],
  ]);
  const fieldsOf = (line) => Object.fromEntries(line.split(' ').map((field) => field.split('=')));
  const db = new URL(url).pathname.slice(1) || '0';
  const all = list.trim().split('\n').map(fieldsOf);
  return all.filter((client) => Number(client.id) !== own && client.db === db);
}

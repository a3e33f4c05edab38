// A program and its moves, packed into the end of an address.

const VERSION = 1;
const MOST_LINK_BYTES = 1_000_000;

export async function toLink(content) {
  const stream = new Blob([JSON.stringify({ ...content, version: VERSION })]).stream();
  const packed = await new Response(stream.pipeThrough(new CompressionStream("deflate"))).arrayBuffer();
  const text = btoa(Array.from(new Uint8Array(packed), (byte) => String.fromCharCode(byte)).join(""));
  return text.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

async function unpacked(text) {
  const bytes = Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (char) => char.charCodeAt(0));
  let size = 0;
  const limited = new TransformStream({
    transform(chunk, next) {
      if ((size += chunk.length) > MOST_LINK_BYTES) next.error();
      else next.enqueue(chunk);
    },
  });
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream.pipeThrough(limited)).json();
}

export async function fromLink(text) {
  const content = await unpacked(text).catch(() => null);
  if (content?.version > VERSION) throw new Error("This link was made by a newer playground.");
  const { code, file, function: name, faults } = content?.program ?? {};
  const named = /^[\p{L}\p{N}_]+\.py$/u.test(file) && /^[\p{L}\p{N}_]+$/u.test(name);
  if (typeof code === "string" && named && Array.isArray(faults)) return content;
  throw new Error("This link is cut short, damaged or over 1 MB. Ask for it again.");
}

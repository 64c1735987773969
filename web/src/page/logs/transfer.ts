/** Gathers the bytes that `send` in harmony/browser/page/blobs.py sends as events. */
export function receive(onProgress?: (size: number) => unknown) {
  const parts: Blob[] = [];
  let size = 0;
  function onEvent(base64: string): void {
    const binary = atob(base64);
    const bytes = new Uint8Array(binary.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
    parts.push(new Blob([bytes]));
    size += bytes.length;
    onProgress?.(size);
  }
  return { parts, onEvent };
}

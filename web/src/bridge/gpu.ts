export interface Adapter {
  features: Set<string>;
  /** Whether the browser only imitates a GPU. WebAssembly is then about ten times as fast. */
  isSoftware: boolean;
}

interface Gpu {
  requestAdapter(): Promise<{
    features: Set<string>;
    info?: { isFallbackAdapter?: boolean };
    /** Where older browsers have it. */
    isFallbackAdapter?: boolean;
  } | null>;
}

/** Null if the browser offers no WebGPU. */
export async function findAdapter(): Promise<Adapter | null> {
  const adapter = await (navigator as { gpu?: Gpu }).gpu?.requestAdapter().catch(() => null);
  if (!adapter) return null;
  const isSoftware = adapter.info?.isFallbackAdapter ?? adapter.isFallbackAdapter ?? false;
  return { features: adapter.features, isSoftware };
}

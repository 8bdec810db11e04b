/**
 * Node's modules, where there are any. Asking for them at run time lets one build serve browsers,
 * bundlers and Node alike.
 */
export const nodeModule: NodeJS.Process["getBuiltinModule"] | undefined = (
  globalThis.process as NodeJS.Process | undefined
)?.getBuiltinModule;

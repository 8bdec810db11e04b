export const UNSETTLED = /(?!)/u;

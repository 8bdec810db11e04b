export const UNSETTLED = /\p{Cn}/u;

/**
 * A client for models that Tenfold serves. Data is encrypted here, and the secret key stays here.
 *
 * ```js
 * import { connect } from "tenfold";
 *
 * const model = await connect("https://host/", { token });
 * const y = await model.predict([[5.1, 3.5, 1.4, 0.2]]);
 * ```
 */

export { Client, type Source } from "./client.ts";
export { type ErrorKind, ServiceError, TenfoldError } from "./errors.ts";
export { type ConnectOptions, connect } from "./remote/connect.ts";
export type { Progress } from "./remote/exchange.ts";
export type { KeyStore } from "./remote/keystore.ts";
export type { CallOptions, Cost, PredictOptions, RemoteModel, Run } from "./remote/model.ts";
export type * from "./types.ts";

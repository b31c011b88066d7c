/** Recommendations on the device, from a signed bundle and a history that leaves only with consent. */

export { memoryStorage } from "./adapters/memory.js";
export { type Account, Bundle, type Item } from "./bundle.js";
export { BundleError, StoreError, TacitrecError, TransferError } from "./errors.js";
export type { Event } from "./event.js";
export { SDK_VERSION as VERSION } from "./format/archive.js";
export type { Reranking } from "./format/settings.js";
export { MODES, type Mode } from "./modes.js";
export {
  type Page,
  type Prediction,
  Reason,
  type ReasonParts,
  type Recommendation,
  type Template,
} from "./page.js";
export {
  type Filtering,
  Ranker,
  type RankerOptions,
  type RecommendOptions,
  type RerankOptions,
  type SimilarOptions,
  type Where,
} from "./ranker.js";
export {
  type AppRanker,
  type FallbackBundle,
  Recommender,
  type RecommenderOptions,
  type RecordOptions,
  type Status,
  type Weights,
} from "./recommender.js";
export type { Storage } from "./storage.js";
export type { ExportOptions } from "./store/export.js";
export type { StoredWhere } from "./store/mutes.js";
export {
  type Fetch,
  type FetchResponse,
  type OnRequest,
  type Release,
  type TrustedRoot,
  Updater,
  type UpdaterOptions,
} from "./updater.js";

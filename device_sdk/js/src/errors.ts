/** The errors of the Python SDK. Misuse of an argument throws a TypeError or a RangeError instead. */

/** Base of every error that tacitrec throws on purpose. */
export class TacitrecError extends Error {
  override name = "TacitrecError";
}

/** A bundle, or the metadata that vouches for it, was rejected or is missing. */
export class BundleError extends TacitrecError {
  override name = "BundleError";
}

/** The source could not be reached, or stopped answering. */
export class TransferError extends TacitrecError {
  override name = "TransferError";
}

/** The device's own storage could not be read or written. */
export class StoreError extends TacitrecError {
  override name = "StoreError";
}

/** `tacitrec/sharing`: the only part of the SDK that sends anything. It is off until the user allows it. */

export type { Post, SharingRequest } from "./post.js";
export { type Choices, Sharing, type SharingOptions, type SharingStatus } from "./sharing.js";

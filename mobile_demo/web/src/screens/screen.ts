/** What the app needs of a screen. Its element holds one `h1`. */
export interface Screen {
  readonly element: HTMLElement;
  /** Draws it from the device's state. */
  refresh(): unknown;
}

/** What the build puts inside the app. */

export interface Config {
  /** Keeps this site's history apart from another's on the same origin. */
  readonly name: string;
  /** Tells the viewer what the data is. */
  readonly note: string;
  /** The text of the site's `root.json`. The app trusts these keys alone. */
  readonly root: string;
  /** The site's URL and the collector's, relative to the page. With no collector, nothing can be sent. */
  readonly site: string;
  readonly collector: string | null;
}

declare const CONFIG: Config;

export const config = CONFIG;

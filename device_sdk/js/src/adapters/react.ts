/** `tacitrec/react`: hooks for a feed and for similar items, in React Native and on the web. */

import { useCallback, useEffect, useMemo, useRef, useState } from "react";
import type { Page, Recommendation } from "../page.js";
import type { Again, RecommendOptions, SimilarOptions } from "../ranker.js";
import { idList } from "../ranking/arguments.js";
import type { Recommender } from "../recommender.js";
import { queue } from "../storage.js";

type Ranks = Pick<Recommender, "recommend" | "similar" | "record" | "shown">;
/** A `Recommender`, one in a Worker, or a promise of either. Make it outside the component. Nothing means wait. */
export type Source = Ranks | Promise<Ranks> | null | undefined;

/** Items that stay in place until the arguments change or `refresh` is called. */
export interface Shelf {
  /** Empty while the first page for the current arguments is on its way. */
  readonly items: readonly Recommendation[];
  readonly loading: boolean;
  /** Why the latest page did not come. */
  readonly error: Error | undefined;
  /** Ranks again, as after an update, a mute or an import. */
  refresh(): void;
  /** As `Recommender.record`, with the page that showed the item. */
  record(itemId: string, action?: string, options?: { rating?: number }): Promise<void>;
}

export interface Feed extends Shelf {
  /** Adds a page of further items, unless one is on its way. */
  more(): void;
  /** The user has seen the first `upto` items, or all. */
  shown(upto?: number): Promise<void>;
}

type Load = (recommender: Ranks, earlier: Recommendation[]) => Promise<Page>;

/** Equal for equal data, so that an object written in the call does not rank again at each render. */
function keyOf(...values: unknown[]): string {
  return JSON.stringify(values, (_, value) => {
    // What a function or an iterator gives may change unseen, and the old page would then pass for filtered.
    if (typeof (value?.next ?? value) === "function") {
      throw new TypeError("a hook's options must be data, such as arrays, { min, max } and { not }");
    }
    if (value instanceof Set || value instanceof Map) return [...value];
    return typeof value === "bigint" ? String(value) : value;
  });
}

function usePages(source: Source, key: string, load: Load): Feed {
  // biome-ignore lint/correctness/useExhaustiveDependencies: the key stands for all that `load` reads
  const list = useMemo(() => ({ load, inTurn: queue(), pages: [] as Page[], waiting: 0 }), [source, key]);
  const [state, setState] = useState<{ list?: object; pages: Page[]; loading?: boolean; error?: Error }>();
  const latest = useRef<object | undefined>(undefined);

  const request = useCallback(
    (more: boolean) => {
      if (!source || (more && list.waiting)) return;
      const show = (error?: Error) => {
        if (latest.current === list) setState({ list, pages: list.pages, loading: list.waiting > 0, error });
      };
      list.waiting++;
      show();
      list.inTurn(async () => {
        const kept = more ? list.pages : [];
        let failure: Error | undefined;
        try {
          const page = await list.load(await source, kept.flat());
          list.pages = page.length ? [...kept, page] : kept;
        } catch (error) {
          failure = error as Error;
        }
        list.waiting--;
        show(failure);
      });
    },
    [source, list],
  );

  useEffect(() => {
    latest.current = list;
    request(false);
  }, [list, request]);

  const current = state?.list === list ? state : undefined;
  const pages = current?.pages;
  const items = useMemo(() => pages?.flat() ?? [], [pages]);
  const actions = useMemo<Pick<Feed, "refresh" | "more" | "record" | "shown">>(
    () => ({
      refresh: () => request(false),
      more: () => request(true),
      async record(itemId, action, options) {
        const page = list.pages.find((each) => each.some((item) => item.itemId === itemId));
        await (await source)?.record(itemId, action, { ...options, page: page?.id });
      },
      async shown(upto = Infinity) {
        let left = upto;
        for (const page of list.pages) {
          if (left > 0) await (await source)?.shown(page.id, Math.min(left, page.length));
          left -= page.length;
        }
      },
    }),
    [source, list, request],
  );
  return { items, loading: current?.loading ?? true, error: current?.error, ...actions };
}

/**
 * The pages of `Recommender.recommend`. Show the items in their order.
 *
 * @param source What ranks.
 * @param k The length of each page.
 * @param options Those of `recommend`, with no function among the conditions. Pins hold on the first page.
 */
export function useFeed(source: Source, k = 10, options: Omit<RecommendOptions, "now"> = {}): Feed {
  return usePages(source, keyOf(k, options), (recommender, earlier) => {
    const exclude = [...idList("exclude", options.exclude ?? []), ...earlier.map((item) => item.itemId)];
    return recommender.recommend(k, { ...options, exclude });
  });
}

/**
 * The page of `Recommender.similar`.
 *
 * @param source What ranks.
 * @param itemId An id, or a basket of several.
 * @param k The page's length.
 * @param options Those of `similar`, with no function among the conditions.
 */
export function useSimilar(
  source: Source,
  itemId: string | readonly string[],
  k = 10,
  options: Omit<SimilarOptions, "now"> & { again?: Again } = {},
): Shelf {
  return usePages(source, keyOf(itemId, k, options), (recommender) =>
    recommender.similar(itemId, k, options),
  );
}

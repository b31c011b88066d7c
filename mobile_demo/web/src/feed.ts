import { MODES } from "tacitrec";
import { type Device, PAGE_SIZE, type Pick, picksOf } from "./device.js";
import { load, save } from "./saved.js";

const DAY = 86_400_000;

/** Pages laid end to end, with no item twice. What the user has had is on a shelf, and not here. */
export class Feed {
  picks: readonly Pick[] = [];
  ended = false;
  /** It is not stored, since it would tell of a taste after the history is erased. */
  tag: string | null = null;
  private chosenMode = load("mode");
  private passed = 0;

  constructor(private readonly device: Device) {}

  /** Those whose pages a person can tell apart, the default first. */
  get modes(): string[] {
    return this.device.rec.modes.filter((mode) => MODES[mode].distinct);
  }

  /** A release may lack the mode that was chosen. */
  get mode(): string {
    return this.modes.find((mode) => mode === this.chosenMode) ?? this.modes[0];
  }

  /** A `mode` is kept for the next opening too. */
  restart(mode?: string): void {
    if (mode) {
      this.chosenMode = mode;
      save("mode", mode);
    }
    [this.picks, this.ended, this.passed] = [[], false, 0];
  }

  async loadPage(): Promise<void> {
    const { rec, events } = this.device;
    // Browsers reload a tab without being asked. With this seed, the page's random draws stay the same.
    const seed = (events.at(-1)?.time?.getTime() ?? 0) + Math.floor(Date.now() / DAY) + this.picks.length;
    const page = await rec.recommend(PAGE_SIZE, {
      mode: this.mode,
      exclude: this.picks.map((pick) => pick.itemId),
      where: this.tag === null ? null : { tags: this.tag },
      again: false,
      seed: Math.abs(seed),
    });
    this.picks = [...this.picks, ...picksOf(page)];
    this.ended = page.length < PAGE_SIZE;
  }

  /** The user has scrolled past the first `count` cards, which will fade from later pages. */
  async markPassed(count: number): Promise<void> {
    const furthest = new Map(this.picks.slice(this.passed, count).map((pick) => [pick.page, pick.position]));
    this.passed = Math.max(this.passed, Math.min(count, this.picks.length));
    for (const [page, position = 0] of furthest) if (page) await this.device.rec.shown(page, position + 1);
  }

  /** This card and those before it stay where they are, and a new page replaces the rest. */
  async rerankAfter(itemId: string): Promise<void> {
    const listed = this.picks.map((pick) => pick.itemId);
    const kept = listed.indexOf(itemId) + 1;
    [this.picks, this.passed] = [this.picks.slice(0, kept), Math.min(this.passed, kept)];
    await this.loadPage();
    this.picks = this.picks.map((pick) =>
      pick.page?.personalized && !listed.includes(pick.itemId) ? { ...pick, fresh: true } : pick,
    );
  }
}

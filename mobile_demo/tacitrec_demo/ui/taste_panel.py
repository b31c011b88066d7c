"""A `Taste` in a sentence and a chart."""

from tacitrec_demo import wording
from tacitrec_demo.taste import Taste
from tacitrec_demo.ui import theme
from tacitrec_demo.ui.chart import Chart
from tacitrec_demo.ui.controls import empty_state, titled
from tacitrec_demo.ui.layout import Panel
from tacitrec_demo.ui.text import Text

NAMED = 3  # tags or titles in a sentence


class TastePanel(Panel):
    def __init__(self) -> None:
        super().__init__(spacing=theme.M)
        self.chart = Chart(rows=6)

    def show(self, taste: Taste, personalizing: bool) -> None:
        total, tags = len(taste.liked), {wording.tag_name(tag): count for tag, count in taste.tags.items()}
        self.chart.show(
            {tag: count / total for tag, count in tags.items()},
            {tag: f"{count} of {total}" for tag, count in tags.items()},
        )
        if not personalizing:
            head = empty_state("pause", "Personalization is off", "Your history is unused while it is.")
        elif not total:
            title = "No likes yet" if taste.disliked else "Nothing to tell yet"
            head = empty_state("taste", title, "Like a few things, and what they share shows here.")
        else:
            titles = [item.title for item in taste.liked]
            liked = wording.listed(
                [*titles[:NAMED], f"{total - NAMED:,} more"] if total > NAMED + 1 else titles
            )
            if tags:
                head = titled(
                    f"You lean to {wording.listed(list(tags)[:NAMED])}", f"From your likes: {liked}."
                )
            else:
                head = titled(f"You have liked {wording.plural(total, 'item')}", f"{liked}.")
        avoided = wording.listed([wording.tag_name(tag) for tag in taste.avoided[:NAMED]])
        self.fill(
            head,
            self.chart if tags else None,
            Text(f"Not for you: {avoided}.", theme.SMALL, theme.MUTED) if avoided else None,
        )
